#include "tune/measure.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"

namespace kops::tune {
namespace {

constexpr std::chrono::milliseconds kBudget{250};
constexpr int kMinRounds = 3;
constexpr int kMaxRounds = 25;
/// After kMinRounds, a candidate this many times slower than the leader is not timed again.
constexpr double kHopeless = 1.25;
/// No difference below this share is believed, however steady the samples.
constexpr double kMinNoise = 0.01;
/// Scratch keeps an output's strides, so a few rows of a huge buffer are not worth it.
constexpr std::int64_t kMaxGapBytes = std::int64_t{1} << 30;

/// How far two right results may differ, as a share of the largest: a few roundings of the type.
double tolerance(DType dtype) {
  switch (dtype) {
    case DType::bf16: return 2e-2;
    case DType::f16:
    case DType::f32: return 4e-3;  // f32 may have been multiplied as tf32
    case DType::f64: return 1e-10;
    default: return 0;
  }
}

/// Stand-ins for the call's outputs, with the same strides and alignment.
class ScratchOutputs {
 public:
  explicit ScratchOutputs(const Search& search)
      : device_(search.device()), outputs_(search.outputs()) {
    for (const Output& output : outputs_) {
      const Tensor& tensor = *output.tensor;
      const ByteRange range = tensor.bytes();
      if (range.size() - tensor.count() * size_of(tensor.dtype) > kMaxGapBytes) {
        fail(KOPS_ERR_NO_MEMORY, tensor.name, " is spread over ", range.size(), " bytes");
      }
      const auto phase =
          reinterpret_cast<std::uintptr_t>(tensor.data + range.begin) % kWorkspaceAlignment;
      buffers_.push_back(make_buffer(device_, phase + range.size() + 1));
      origins_.push_back(tensor ? buffers_.back().get() + phase - range.begin : nullptr);
    }
  }

  [[nodiscard]] std::span<std::byte* const> origins() const { return origins_; }

  void reset() const {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& tensor = *outputs_[i].tensor;
      const ByteRange range = tensor.bytes();
      if (range.size() == 0) continue;
      if (outputs_[i].accumulates) {
        device_.copy(origins_[i] + range.begin, tensor.data + range.begin, range.size());
      } else {
        device_.zero(origins_[i] + range.begin, range.size());
      }
    }
  }

  [[nodiscard]] bool agrees_with(const ScratchOutputs& reference) const {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& tensor = *outputs_[i].tensor;
      const ByteRange range = tensor.bytes();
      const auto [error, magnitude] = device_.compare(tensor.dtype, origins_[i] + range.begin,
                                                      reference.origins_[i] + range.begin,
                                                      range.size() / size_of(tensor.dtype));
      if (!(error <= tolerance(tensor.dtype) * magnitude)) return false;
    }
    return true;
  }

 private:
  const Device& device_;
  std::span<const Output> outputs_;
  std::vector<Buffer> buffers_;
  std::vector<std::byte*> origins_;
};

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
      : search_(search), candidates_(candidates), scratch_(search) {
    std::size_t size = 0;
    for (const Candidate& candidate : candidates) {
      size = std::max(size, candidate.config.workspace_size);
    }
    workspace_ = make_buffer(search.device(), size);
  }

  /// Runs each candidate once, which also loads its code, and keeps those that are right.
  [[nodiscard]] std::vector<Runner> qualify() const {
    const ScratchOutputs reference(search_);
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
  void time(std::vector<Runner>& runners) const {
    const auto deadline = std::chrono::steady_clock::now() + kBudget;
    for (int round = 1; round <= kMaxRounds && runners.size() > 1; ++round) {
      for (std::size_t turn = 0; turn < runners.size(); ++turn) {
        Runner& runner = runners[round % 2 == 1 ? turn : runners.size() - 1 - turn];
        runner.seconds.push_back(search_.device().time([&] { run(runner.index, scratch_); }));
      }
      if (round < kMinRounds) continue;
      const double limit = kHopeless * leader_of(runners).median();
      std::erase_if(runners, [&](const Runner& runner) { return runner.median() > limit; });
      if (std::chrono::steady_clock::now() > deadline) break;
    }
  }

 private:
  void run(std::size_t index, const ScratchOutputs& outputs) const {
    search_.run(candidates_[index], outputs.origins(), workspace_.get());
  }

  const Search& search_;
  std::span<const Candidate> candidates_;
  ScratchOutputs scratch_;
  Buffer workspace_;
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
    const Race race(search, candidates);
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
