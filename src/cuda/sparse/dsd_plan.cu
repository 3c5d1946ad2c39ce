#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>
#include <utility>

#include "core/text.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"
#include "cuda/ptx/sm90.cuh"
#include "cuda/sparse/dsd_plan.hpp"

namespace kops::cuda::dsd {
namespace {

/// Leaves room for the blocks' claims past the last tile.
constexpr std::int64_t kMaxCount = std::int64_t{1} << 30;
constexpr int kNarrowest = 64;

/// Rows always come in whole strips, so columns are whole vectors wherever they are aligned.
bool has_vector_columns(const Strided<4>& array) {
  return has_vector_rows(kops::transposed(array), kStripRows);
}

std::int64_t pitch_of(const Strided<4>& array) {
  return array.stride[has_vector_columns(array) ? 3 : 2] * size_of(array.dtype);
}

bool is_word(std::int64_t bytes) {
  return std::in_range<std::uint32_t>(bytes);
}

Matrices describe(const Strided<4>& array) {
  const int size = size_of(array.dtype);
  return {array.data, array.stride[0] * size, array.stride[1] * size,
          static_cast<std::uint32_t>(pitch_of(array)), has_vector_columns(array)};
}

const StripGroups& grouping_on_host(const DsdProblem& problem) {
  const LayoutPlan& plan = *problem.layout->on_host;
  return (problem.transposed ? plan.by_column : plan.by_row).groups_of(kTileRows);
}

std::int64_t count_panels(const DsdProblem& problem, int columns) {
  return problem.batch * problem.heads * ceil_div<std::int64_t>(problem.n, columns);
}

double mean_steps(const DsdProblem& problem) {
  const StripGroups& grouping = grouping_on_host(problem);
  return static_cast<double>(grouping.step_count) / grouping.count / problem.layout->planned_heads;
}

/// How many groups have more than twice the mean of steps, in the head with the most such.
int count_long_groups(const DsdProblem& problem) {
  const StripGroups& grouping = grouping_on_host(problem);
  const double limit = 2 * mean_steps(problem);
  int count = 0;
  for (int head = 0; head < problem.layout->planned_heads; ++head) {
    while (count < grouping.count && grouping.group(head, count).step_count > limit)
      ++count;
  }
  return count;
}

std::int64_t count_tiles(const DsdProblem& problem, int columns) {
  return count_panels(problem, columns) * grouping_on_host(problem).count;
}

/// How long the busiest SM works, in arbitrary units. The constants were measured on an H200.
double estimate_cost(const DsdProblem& problem, const Tiling& tiling, const Device& device) {
  constexpr double kStepsBetweenTiles = 1;
  constexpr double kColumnsOfOverhead = 256;
  constexpr double kThroughputOfTwo = 1.15;
  constexpr double kLatencyOfTwo = 1.35;

  const StripGroups& grouping = grouping_on_host(problem);
  const double waves =
      static_cast<double>(count_tiles(problem, tiling.columns)) / device.info().processors;
  const double shortest = grouping.group(0, grouping.count - 1).step_count + kStepsBetweenTiles;
  double share =
      std::max(waves * (mean_steps(problem) + kStepsBetweenTiles), std::ceil(waves) * shortest);
  double longest = grouping.longest + kStepsBetweenTiles;
  if (tiling.resident > 1) {
    share /= kThroughputOfTwo;
    longest *= kLatencyOfTwo;
  }
  return std::max(share, longest) * (tiling.columns + kColumnsOfOverhead);
}

/// Into how many sets the panels fall, if each is to fit in two thirds of L2.
std::int64_t count_sets(const DsdProblem& problem, int columns, const Device& device) {
  const BlockLines& lines = problem.walk().lines;
  const std::int64_t bytes = std::min<std::int64_t>(problem.n, columns) * std::max(lines.width, 1) *
                             lines.block_size * size_of(problem.dense.dtype);
  const std::int64_t fitting = std::max<std::int64_t>(device.info().l2_bytes * 2 / 3 / bytes, 1);
  return ceil_div(count_panels(problem, columns), fitting);
}

/// Claiming tiles costs a launch that resets the counter. Taking turns can leave a block with one
/// long tile too many from each set.
bool prefers_claiming(const DsdProblem& problem, int columns, const Device& device) {
  constexpr double kWorthwhileSteps = 12;
  const double excess = grouping_on_host(problem).longest - mean_steps(problem);
  return excess * static_cast<double>(count_sets(problem, columns, device)) > kWorthwhileSteps;
}

/// Unlike a memset, this lets the product start early.
__global__ void reset_claims(int* claimed) {
  ptx::follow_previous_kernel();
  *claimed = 0;
}

}  // namespace

const char* reject_operands(const DsdProblem& problem) {
  const std::array operands{std::pair{&problem.sparse, std::int64_t{kStripRows}},
                            std::pair{&problem.dense, problem.n},
                            std::pair{&problem.out, problem.n}};
  for (const auto& [array, columns] : operands) {
    if (array == &problem.sparse && problem.layout->blocks == 0) continue;  // it has no strides
    if (!has_vector_columns(*array) && !has_vector_rows(*array, columns)) {
      return "it needs rows or columns that are whole, aligned 16-byte vectors";
    }
    if (!is_word(pitch_of(*array))) return "a row or column stride is negative or over 4 GiB";
  }
  if (!is_word(problem.sparse.stride[1] * size_of(problem.sparse.dtype)) ||
      !is_word(pitch_of(problem.sparse) * problem.layout->block_size())) {
    return "the blocks' stride is negative, or it or a block spans over 4 GiB";
  }
  const int groups = grouping_on_host(problem).count;
  if (problem.n > kMaxCount || count_panels(problem, kNarrowest) > kMaxCount / groups) {
    return "it takes up to 2^30 columns and 2^30 tiles";
  }
  return nullptr;
}

std::vector<Config> list_configs(const DsdProblem& problem, std::span<const Tiling> tilings,
                                 const Device& device) {
  std::vector<Tiling> useful;
  for (const Tiling& tiling : tilings) {
    // Widths double, so one that is half empty has a narrower one that covers every column.
    if (tiling.columns == kNarrowest || tiling.columns / 2 < problem.n) useful.push_back(tiling);
  }
  std::ranges::sort(useful, {}, [&](const Tiling& tiling) {
    return std::tuple(estimate_cost(problem, tiling, device), tiling.columns, tiling.resident);
  });

  const int long_groups = count_long_groups(problem);
  std::vector<Config> found;
  for (const auto& [columns, resident] : useful) {
    const std::string name = concat(kTileRows, "x", columns, resident > 1 ? "-paired" : "");
    found.push_back({name + "-fixed", {columns, resident, 0, long_groups}});
    const int blocks = resident * device.info().processors;
    if (count_tiles(problem, columns) <= kFixedRounds * blocks) continue;
    found.insert(found.end() - (prefers_claiming(problem, columns, device) ? 1 : 0),
                 {name + "-dynamic", {columns, resident, 1, long_groups}, sizeof(int)});
  }
  return found;
}

Arguments prepare(const DsdProblem& problem, const Config& config, std::byte* workspace,
                  const Device& device) {
  const auto columns = static_cast<int>(config.knobs[kColumns]);
  const StripGroups& grouping = problem.walk().groups_of(kTileRows);
  const auto panels = static_cast<int>(count_panels(problem, columns));
  const auto sets = static_cast<int>(count_sets(problem, columns, device));
  const auto n = static_cast<int>(problem.n);
  int* claimed = config.knobs[kClaims] != 0 ? reinterpret_cast<int*>(workspace) : nullptr;
  if (claimed != nullptr) {
    const Grid grid{.threads = 1, .early_start = true};
    launch(reset_claims, grid, device, claimed);
  }
  return {
      .sparse = describe(problem.sparse),
      .dense = describe(problem.dense),
      .out = describe(problem.out),
      .lines = problem.walk().lines,
      .grouping = grouping,
      .order = {.tiles = panels * grouping.count,
                .panels = panels,
                .panels_of_matrix = ceil_div(n, columns),
                .panels_together = ceil_div(panels, sets),
                .long_groups = static_cast<int>(config.knobs[kLongGroups])},
      .heads = static_cast<int>(problem.heads),
      .n = n,
      .strip_shift =
          std::countr_zero(static_cast<unsigned>(problem.layout->block_size() / kStripRows)),
      .stages = 0,
      .claimed = claimed,
  };
}

}  // namespace kops::cuda::dsd
