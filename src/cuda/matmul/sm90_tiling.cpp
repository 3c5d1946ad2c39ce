// Times are microseconds, fitted on an H200. They rank the tilings, and say when to leave a
// product to cuBLASLt.
#include "cuda/matmul/sm90_tiling.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "cuda/matmul/sm90_stack.hpp"

namespace kops::cuda::gemm {
namespace {

constexpr double kLaunchTime = 2.2;

/// Those of one step of every tile, each counted once.
double step_bytes(const MatmulProblem& problem) {
  return static_cast<double>(problem.m + problem.n) * kBoxRowBytes * problem.batches.count;
}

double input_bytes(const MatmulProblem& problem) {
  return step_bytes(problem) * steps_of(problem);
}

double results(const MatmulProblem& problem) {
  return static_cast<double>(problem.m) * problem.n * problem.batches.count;
}

double traffic_time(const MatmulProblem& problem) {
  return memory_time(input_bytes(problem) + results(problem) * size_of(problem.out.dtype));
}

double epilogue_time(const MatmulProblem& problem, const Tiling& tiling) {
  const auto [bias_rows, bias_columns] = problem.bias.stride;
  // Stores wait for memory, so they go by the tile's size. The rest goes by a thread's share.
  const double stores =
      (size_of(problem.out.dtype) == 4 ? 0.9 : 0.2) * tiling.rows * tiling.columns / (128 * 128);
  double for_64_sums = 0;
  if (problem.n * size_of(problem.out.dtype) % 16 != 0) for_64_sums += 0.5;
  if (problem.bias || problem.scale_a || problem.scale_b) for_64_sums += 0.3;
  if (problem.activation > Activation::relu) for_64_sums += 2.5;
  if (problem.beta != 0 || (bias_rows != 0 && bias_columns != 0)) for_64_sums += 4;
  return 0.3 + stores + for_64_sums * tiling.strips() * tiling.strip_sums() / 64;
}

/// The tiles of the busiest block. A last wave that leaves SMs idle runs faster, and counts less.
double waves(const MatmulProblem& problem, const Tiling& tiling, int cluster,
             const Device& device) {
  constexpr double kLoneTileShare = 0.75;
  const std::int64_t patches = ceil_div<std::int64_t>(problem.m, cluster * tiling.rows) *
                               ceil_div<std::int64_t>(problem.n, tiling.columns) *
                               problem.batches.count;
  const double exact =
      static_cast<double>(patches) / std::max(device.info().processors / cluster, 1);
  return exact <= 1 ? 1 : std::lerp(exact, std::ceil(exact), kLoneTileShare);
}

double busy_time(const MatmulProblem& problem, const Tiling& tiling, double waves) {
  // Small tiles read so much that L2 slows them down once they fill the GPU.
  const double crowding = waves > 1 && tiling.consumers() == 1 ? 1.15 : 1;
  const double products = steps_of(problem) * tiling.step_time * crowding;
  const double tile = products + epilogue_time(problem, tiling);
  return tile + (waves - 1) * (tiling.alternates ? std::max(products, tile / 2) : tile);
}

/// Whether half the tile, either way, would still cover the result.
bool is_oversized(const MatmulProblem& problem, const Tiling& tiling) {
  const auto exceeds = [](int side, std::int64_t size) {
    return side > kStripRows && side >= 2 * size;
  };
  return exceeds(tiling.rows, problem.m) || exceeds(tiling.columns, problem.n);
}

}  // namespace

int steps_of(const MatmulProblem& problem) {
  return static_cast<int>(
      ceil_div<std::int64_t>(problem.k * size_of(problem.a.dtype), kBoxRowBytes));
}

int prefetched_steps(const MatmulProblem& problem) {
  // More would hold up the first loads, which queue behind them.
  constexpr double kBytes = 4 << 20;
  return std::min({steps_of(problem), 16, static_cast<int>(kBytes / step_bytes(problem))});
}

std::string Choice::name() const {
  return concat(kTilings[tiling].rows, "x", kTilings[tiling].columns, cluster > 1 ? "-pair" : "");
}

std::vector<Choice> rank_choices(const MatmulProblem& problem, const Device& device) {
  // A cluster takes longer to start, and pays only where inputs stream through L2.
  const bool streams = input_bytes(problem) > static_cast<double>(device.info().l2_bytes) / 2;
  std::vector<Choice> choices;
  for (std::size_t index = 0; index < kTilings.size(); ++index) {
    const Tiling& tiling = kTilings[index];
    if (!tiling.serves(kind_of(problem.a.dtype)) || is_oversized(problem, tiling)) continue;
    const auto time = [&](int cluster) {
      return kLaunchTime + busy_time(problem, tiling, waves(problem, tiling, cluster, device));
    };
    choices.push_back({index, 1, time(1)});
    if (problem.m > tiling.rows) choices.push_back({index, 2, time(2) * (streams ? 0.98 : 1.04)});
  }
  std::ranges::sort(choices, {},
                    [](const Choice& choice) { return std::pair(choice.time, choice.tiling); });
  for (Choice& choice : choices) {
    choice.time = std::max(choice.time, kLaunchTime + traffic_time(problem));
  }
  return choices;
}

double library_time(const MatmulProblem& problem, const Device& device) {
  constexpr double kStartTime = 3.9;
  constexpr double kStepOfOneResult = 0.37 / (128 * 128);
  // Splitting K takes a second pass, so it gains nothing on products as short as this.
  constexpr double kShortest = 8;
  const double products =
      results(problem) * steps_of(problem) * kStepOfOneResult / device.info().processors;
  const double time = kStartTime + std::max(products, traffic_time(problem));
  return std::max(problem.a.dtype == DType::i8 ? 1.4 * time : time, kShortest);
}

double memory_time(double bytes) {
  return bytes / 3.8e6;
}

}  // namespace kops::cuda::gemm
