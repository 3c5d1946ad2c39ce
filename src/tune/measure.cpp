#include "tune/measure.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"
#include "tune/stand_ins.hpp"

namespace kops::tune {
namespace {

constexpr std::chrono::milliseconds kBudget{250};
constexpr int kMinRounds = 3;
constexpr int kMaxRounds = 25;
/// After kMinRounds, a candidate this many times slower than the leader is not timed again.
constexpr double kHopeless = 1.25;
/// No difference below this share is believed, however steady the samples.
constexpr double kMinNoise = 0.02;
/// Launches in a chain, and the time from which one of them alone shows enough.
constexpr int kChain = 12;
constexpr double kLongSeconds = 100e-6;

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

class Race {
 public:
  Race(const Search& search, std::span<const Candidate> candidates)
      : search_(search), candidates_(candidates), scratch_(search.device(), search.outputs()) {
    std::size_t size = 0;
    for (const Candidate& candidate : candidates) {
      size = std::max(size, candidate.config.workspace_size);
    }
    workspace_ = make_buffer(search.device(), size);
  }

  /// Runs each candidate once, which also loads its code, and keeps those that are right.
  [[nodiscard]] std::vector<Runner> qualify() const {
    const StandIns reference(search_.device(), search_.outputs());
    reference.reset();
    run(0, reference);

    std::vector<Runner> runners(1);
    for (std::size_t index = 1; index < candidates_.size(); ++index) {
      try {
        scratch_.reset();
        run(index, scratch_);
      } catch (const Error& error) {
        log_line("dropped ", candidates_[index].name, ": ", error.what());
        continue;
      }
      if (scratch_.agrees_with(reference)) {
        runners.push_back({index, {}});
      } else {
        log_line("dropped ", candidates_[index].name, ": it disagrees with ", candidates_[0].name);
      }
    }
    return runners;
  }

  /// Interleaved, in alternating order, so that a drifting clock treats all alike.
  void time(std::vector<Runner>& runners) {
    if (runners.size() > 1) prepare_chain();
    const auto deadline = std::chrono::steady_clock::now() + kBudget;
    for (int round = 1; round <= kMaxRounds && runners.size() > 1; ++round) {
      for (std::size_t turn = 0; turn < runners.size(); ++turn) {
        Runner& runner = runners[round % 2 == 1 ? turn : runners.size() - 1 - turn];
        runner.seconds.push_back(time_chain(runner.index));
      }
      if (round < kMinRounds) continue;
      const double limit = kHopeless * leader_of(runners).median();
      std::erase_if(runners, [&](const Runner& runner) { return runner.median() > limit; });
      if (std::chrono::steady_clock::now() > deadline) break;
    }
  }

 private:
  /// A short kernel's cost depends on how it overlaps its neighbours, which one launch cannot show.
  /// So that each link still finds a cold L2, they take turns on copies of the inputs.
  void prepare_chain() {
    const Device& device = search_.device();
    const bool overlaps = !device.is_cpu() && !search_.inputs().empty();
    if (!overlaps || time_chain(0) > kLongSeconds) return;
    links_ = kChain;

    std::vector<Output> originals;
    std::int64_t bytes = 1;
    for (const Tensor* input : search_.inputs()) {
      originals.push_back({input, true});
      bytes += input->bytes().size();
    }
    const auto copies = std::min<std::int64_t>(kChain - 1, 3 * device.info().l2_bytes / bytes);
    while (std::ssize(input_copies_) < copies) {
      input_copies_.emplace_back(device, originals).reset();
    }
  }

  [[nodiscard]] double time_chain(std::size_t index) const {
    return search_.device().time([&] {
      for (int link = 0; link < links_; ++link) {
        const std::size_t turn = link % (input_copies_.size() + 1);
        const auto sources =
            turn == 0 ? std::span<std::byte* const>() : input_copies_[turn - 1].origins();
        search_.run(candidates_[index], sources, scratch_.origins(), workspace_.get());
      }
    });
  }

  void run(std::size_t index, const StandIns& outputs) const {
    search_.run(candidates_[index], {}, outputs.origins(), workspace_.get());
  }

  const Search& search_;
  std::span<const Candidate> candidates_;
  StandIns scratch_;
  Buffer workspace_;
  int links_ = 1;
  std::vector<StandIns> input_copies_;
};

std::size_t winner_of(const std::vector<Runner>& runners) {
  const Runner& first = runners.front();
  if (runners.size() == 1) return first.index;
  const Runner& leader = leader_of(runners);
  const double noise = std::max(kMinNoise * leader.median(), first.noise() + leader.noise());
  const bool default_holds = first.index == 0 && first.median() - leader.median() <= noise;
  return default_holds ? 0 : leader.index;
}

}  // namespace

std::optional<std::size_t> measure(const Search& search, std::span<const Candidate> candidates) {
  try {
    Race race(search, candidates);
    std::vector<Runner> runners = race.qualify();
    race.time(runners);
    return winner_of(runners);
  } catch (const Error& error) {
    if (error.status() != KOPS_ERR_NO_MEMORY) throw;
    log_line("not tuned: ", error.what());
    return std::nullopt;
  }
}

}  // namespace kops::tune
