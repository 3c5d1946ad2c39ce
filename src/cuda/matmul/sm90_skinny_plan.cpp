#include "cuda/matmul/sm90_skinny_plan.hpp"

#include "cuda/shared_memory.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/text.hpp"

namespace kops::cuda::skinny {
namespace {

/// In KiB. They leave room for three, two and one block in an SM.
constexpr std::array kRings{74, 112, 225};

/// About what memory delivers between one kernel's last load and the next one's first.
constexpr std::int64_t kEarlyBytes = std::int64_t{8} << 20;

int stage_bytes(const Shape& shape, const Tiling& tiling) {
  return (tiling.wide_tile() + shape.narrow_tile()) * kStepBytes;
}

std::int64_t all_blocks(const Shape& shape, const Tiling& tiling) {
  return tiling.blocks(shape) * shape.problem.batches.count;
}

/// Whether the narrow factor's runs are a few bytes long. Each is a request of its own, and all
/// blocks queue for the same few lines of L2.
bool has_short_runs(const Shape& shape) {
  return !shape.narrow.along_depth && shape.narrow.lines * size_of(shape.narrow.dtype) <= 32;
}

/// What a step of the narrow factor costs, in lines of the wide one.
double narrow_load(const Shape& shape) {
  if (shape.narrow.along_depth) return static_cast<double>(shape.narrow.lines);
  if (has_short_runs(shape)) return 4 * kPanelLines;
  return shape.narrow.lines < kPanelLines ? 3 * kPanelLines : kPanelLines;
}

// Times are microseconds, fitted on an H200. Only their order matters.

/// How a tiling's blocks lie on the GPU.
struct Placement {
  /// The blocks of the busiest SM.
  double turns;
  /// How many fit an SM at once.
  int resident;
  /// Whether there is about one block for each SM.
  bool exact;

  Placement(const Shape& shape, const Tiling& tiling, int processors) {
    // Clusters of more than two leave some SMs idle.
    constexpr double kClusterReach = 0.87;
    const auto blocks = static_cast<double>(all_blocks(shape, tiling));
    turns = std::ceil(blocks / (processors * (tiling.splits > 2 ? kClusterReach : 1)));
    resident = blocks_that_fit(kHopperSharedBytes, tiling.shared_bytes(shape));
    exact = blocks > 0.9 * processors && blocks <= processors;
  }
};

double memory_time(const Shape& shape) {
  constexpr double kBytesPerUs = 4.4e6;
  const auto lines = static_cast<double>(shape.wide.lines * shape.problem.batches.count);
  return lines * shape.steps() * kStepBytes / kBytesPerUs;
}

/// Memory, an SM's intake and the latency of a short ring each set a limit. They overlap in part.
double streaming_time(const Shape& shape, const Tiling& tiling, const Placement& placement) {
  constexpr double kIntakeBytesPerUs = 8.1e4;
  constexpr double kLatency = 0.67;
  const double steps = ceil_div(shape.steps(), tiling.splits);
  const double step_bytes = (tiling.wide_tile() + narrow_load(shape)) * kStepBytes;
  const double waves = std::ceil(placement.turns / placement.resident);
  return std::hypot(memory_time(shape), placement.turns * steps * step_bytes / kIntakeBytesPerUs,
                    waves * steps / tiling.stages(shape) * kLatency);
}

double adding_time(const Shape& shape, const Tiling& tiling) {
  constexpr double kEachSplit = 0.049;
  constexpr double kEachSum = 0.6 / (kPanelLines * kPanelLines);
  const auto sums = static_cast<double>(tiling.wide_tile() * shape.narrow.lines);
  return tiling.splits * kEachSplit + (tiling.splits > 1 ? sums * kEachSum : 0);
}

/// Without room beside a block, the next kernel's cannot start early. With room, some SMs get more
/// than their share of one kernel's blocks.
double placing_time(const Shape& shape, const Placement& placement) {
  constexpr double kLateStart = 0.91;
  constexpr double kSeveralTurns = 0.45;
  constexpr double kUnevenShare = 0.032;
  constexpr double kNoSparePlace = 0.16;
  const double time = placement.turns > 1 ? kSeveralTurns : 0;
  if (placement.resident == 1) return time + kLateStart;
  if (!placement.exact) return time;
  return time + kUnevenShare * memory_time(shape) + (placement.resident == 2 ? kNoSparePlace : 0);
}

double estimate(const Shape& shape, const Tiling& tiling, int processors) {
  const Placement placement(shape, tiling, processors);
  return placing_time(shape, placement) + streaming_time(shape, tiling, placement) +
         placement.turns * adding_time(shape, tiling);
}

}  // namespace

Shape::Shape(const MatmulProblem& original)
    : problem(with_row_major_result(original)),
      wide_rows(problem.m > problem.n),
      wide(factor_of(problem, wide_rows ? MatmulProblem::kA : MatmulProblem::kB)),
      narrow(factor_of(problem, wide_rows ? MatmulProblem::kB : MatmulProblem::kA)) {}

int Shape::narrow_tile() const {
  // Across the lines, a swizzled row holds 64 of them however few exist.
  if (!narrow.along_depth || narrow.lines > 32) return kPanelLines;
  return narrow.lines > 16 ? 32 : 16;
}

int Shape::steps() const {
  return static_cast<int>(ceil_div<std::int64_t>(problem.k * size_of(wide.dtype), kStepBytes));
}

std::int64_t Shape::batch_bytes(const Factor& factor) const {
  if (problem.batches.rank == 0) return 0;
  return problem.batches.stride[0][factor.operand] * size_of(factor.dtype);
}

Tiling Tiling::of(const Config& config) {
  const auto knob = [&](int index) { return static_cast<int>(config.knobs[index]); };
  return {knob(0), knob(1), knob(2)};
}

Config Tiling::config() const {
  return {concat("w", wide_tile(), "s", splits, "r", ring_kib), {groups, splits, ring_kib}};
}

std::int64_t Tiling::blocks(const Shape& shape) const {
  return ceil_div<std::int64_t>(shape.wide.lines, wide_tile()) * splits;
}

int Tiling::stages(const Shape& shape) const {
  return std::min(
      {ring_kib * 1024 / stage_bytes(shape, *this), ceil_div(shape.steps(), splits), kMaxStages});
}

int Tiling::shared_bytes(const Shape& shape) const {
  const int sums = (wide_tile() + kSumPadding) * (shape.narrow_tile() + kSumPadding);
  return kBarrierBytes + std::max<int>(stages(shape) * stage_bytes(shape, *this), sums * 4);
}

int Tiling::early_steps(const Shape& shape) const {
  const std::int64_t step_bytes = all_blocks(shape, *this) * wide_tile() * kStepBytes;
  return static_cast<int>(std::min<std::int64_t>(ceil_div(kEarlyBytes, step_bytes), stages(shape)));
}

const char* poor_fit(const Shape& shape, const Device& device) {
  const int processors = device.info().processors;
  const std::int64_t panels =
      ceil_div<std::int64_t>(shape.wide.lines, kPanelLines) * shape.problem.batches.count;
  // A block's start and end cost about this many steps, and nothing hides them.
  const int overhead = 4 + shape.narrow_tile() / 8;
  if (panels > 4 * processors && shape.steps() < overhead)
    return "K is too short for so many tiles";

  if (panels > processors && has_short_runs(shape)) return "the narrow factor's rows are too short";

  constexpr int kMaxSplits = kSplitCounts.back();
  // Past this many steps a block, a second pass over a wider split pays. It is cheap for one sum.
  const int long_share = shape.wide.lines == 1 ? 12 : 48;
  if (panels * kMaxSplits < processors / 3 && shape.steps() > kMaxSplits * long_share) {
    return "K is too long for so few tiles";
  }
  return nullptr;
}

std::vector<Tiling> tilings_for(const Shape& shape, const Device& device) {
  std::vector<Tiling> tilings;
  for (int groups = 1; groups <= kMaxGroups; ++groups) {
    if ((groups - 1) * kPanelLines >= shape.wide.lines) break;
    for (const int splits : kSplitCounts) {
      if (splits > shape.steps()) break;
      int stages = 0;
      for (const int ring_kib : kRings) {
        const Tiling tiling{groups, splits, ring_kib};
        if (tiling.stages(shape) > stages) tilings.push_back(tiling);
        stages = tiling.stages(shape);
      }
    }
  }
  std::ranges::sort(tilings, {}, [&](const Tiling& tiling) {
    return std::tuple(estimate(shape, tiling, device.info().processors), tiling.groups,
                      tiling.splits, tiling.ring_kib);
  });
  return tilings;
}

}  // namespace kops::cuda::skinny
