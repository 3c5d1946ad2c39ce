#include "tune/rounds.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace kops::tune {
namespace {

constexpr int kMinRounds = 3;
constexpr int kMaxRounds = 25;
/// After kMinRounds, a candidate this many times slower than the leader is not timed again.
constexpr double kHopeless = 1.25;
/// No difference below this share is believed, however steady the samples.
constexpr double kMinNoise = 0.02;

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// The median, because a mean follows one interruption and a minimum follows one lucky clock boost.
struct Runner {
  std::size_t index = 0;
  std::vector<double> seconds;

  [[nodiscard]] double median() const { return median_of(seconds); }

  /// About the standard error of the median.
  [[nodiscard]] double noise() const {
    const double centre = median();
    std::vector<double> deviations = seconds;
    for (double& value : deviations) {
      value = std::abs(value - centre);
    }
    return 2 * median_of(deviations) / std::sqrt(static_cast<double>(seconds.size()));
  }
};

const Runner& leader_of(const std::vector<Runner>& runners) {
  return *std::min_element(runners.begin(), runners.end(), [](const auto& left, const auto& right) {
    return left.median() < right.median();
  });
}

/// The default stays to the end: two interruptions in its first rounds would otherwise store a
/// slower choice for good.
void drop_hopeless(std::vector<Runner>& runners) {
  const double limit = kHopeless * leader_of(runners).median();
  const auto is_hopeless = [&](const Runner& runner) { return runner.median() > limit; };
  runners.erase(std::remove_if(runners.begin() + 1, runners.end(), is_hopeless), runners.end());
}

const Runner& winner_of(const std::vector<Runner>& runners) {
  const Runner& first = runners.front();
  if (runners.size() == 1) return first;
  const Runner& leader = leader_of(runners);
  const double noise = std::max(kMinNoise * leader.median(), first.noise() + leader.noise());
  return first.median() - leader.median() <= noise ? first : leader;
}

}  // namespace

std::size_t fastest_of(std::span<const std::size_t> entrants, std::chrono::milliseconds budget,
                       const std::function<double(std::size_t)>& seconds_of) {
  std::vector<Runner> runners;
  for (const std::size_t index : entrants) {
    runners.push_back({index, {}});
  }

  const auto deadline = std::chrono::steady_clock::now() + budget;
  for (int round = 1; round <= kMaxRounds && runners.size() > 1; ++round) {
    // In alternating order, so that a drifting clock treats all alike.
    for (std::size_t turn = 0; turn < runners.size(); ++turn) {
      Runner& runner = runners[round % 2 == 1 ? turn : runners.size() - 1 - turn];
      runner.seconds.push_back(seconds_of(runner.index));
    }
    if (round < kMinRounds) continue;
    drop_hopeless(runners);
    if (std::chrono::steady_clock::now() > deadline) break;
  }
  return winner_of(runners).index;
}

}  // namespace kops::tune
