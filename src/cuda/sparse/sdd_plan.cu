#include <algorithm>
#include <bit>
#include <utility>

#include "cuda/sparse/sdd_add_parts.cuh"
#include "cuda/sparse/sdd_plan.hpp"
#include "cuda/sparse/sdd_transpose.hpp"

namespace kops::cuda::sdd {
namespace {

bool has_vector_lines(const Strided<4>& operand, std::int64_t k) {
  return has_vector_rows(operand, k) || has_vector_rows(kops::transposed(operand), 0);
}

Operand plan_operand(const Strided<4>& array) {
  const int size = size_of(array.dtype);
  const bool along = array.stride[3] == 1;
  return {.array = array,
          .along = along,
          .line_bytes = array.stride[along ? 2 : 3] * size,
          .strip_bytes = array.stride[2] * kStripRows * size,
          .chunk_bytes = array.stride[3] * kLineBytes};
}

int log2_of(int power) {
  return std::countr_zero(static_cast<unsigned>(power));
}

Result plan_result(const Strided<4>& array, int block_size) {
  const int slots = block_size / kStripRows;
  Result result{array, log2_of(slots), log2_of(std::min(slots, Step::kSlots)), {}};
  for (int n = 0; n < Result::kPeriod; ++n) {
    result.advance[n] = result.offset_of_share(n + 1) - result.offset_of_share(n);
  }
  return result;
}

std::int64_t walks_of(const SddProblem& problem) {
  return problem.batch * problem.heads / problem.layout->planned_heads;
}

/// Some of them find nothing to do: see first_block() in sdd_piece.cuh.
std::int64_t walk_blocks(const LayoutPlan& plan, const StripGroups& grouping, int piece_shift) {
  return (grouping.step_count >> piece_shift) + std::int64_t{plan.planned_heads} * grouping.count;
}

std::int64_t grid_blocks(const SddProblem& problem, const Tiling& tiling, const Config& config) {
  const LayoutPlan& plan = *problem.layout;
  return walks_of(problem) *
         walk_blocks(plan, plan.by_row.groups_of(tiling.rows), config.knobs[kPieceShift]);
}

/// They come first in the workspace.
std::size_t bytes_of_parts(const SddProblem& problem, const Tiling& tiling, const Config& config) {
  if (config.knobs[kParts] == 1) return 0;
  return config.knobs[kParts] * grid_blocks(problem, tiling, config) * tiling.rows *
         tiling.columns * sizeof(float);
}

Arguments make_arguments(const SddProblem& problem, const Tiling& tiling, const Config& config,
                         std::byte* workspace) {
  const LayoutPlan& plan = *problem.layout;
  const StripGroups& grouping = plan.by_row.groups_of(tiling.rows);
  const auto piece_shift = static_cast<int>(config.knobs[kPieceShift]);
  const auto parts = static_cast<int>(config.knobs[kParts]);
  return {
      .a = plan_operand(problem.a),
      .b = plan_operand(kops::transposed(problem.b)),
      .out = plan_result(problem.out, plan.block_size()),
      .lines = plan.by_row.lines,
      .grouping = grouping,
      .groups = plan.planned_heads * grouping.count,
      .k = static_cast<int>(problem.k),
      .part_chunks = ceil_div(chunks_of(problem), parts),
      .parts = parts > 1 ? reinterpret_cast<float*>(workspace) : nullptr,
      .piece_shift = piece_shift,
      .walk_blocks = static_cast<unsigned>(walk_blocks(plan, grouping, piece_shift)),
      .repeating_heads = static_cast<unsigned>(problem.heads / plan.planned_heads),
  };
}

}  // namespace

const char* reject_shapes(const SddProblem& problem) {
  if (problem.k == 0 || problem.k > 1 << 30) return "it takes sums of 1 to 2^30 terms";
  if (!has_vector_lines(problem.a, problem.k) ||
      !has_vector_lines(kops::transposed(problem.b), problem.k)) {
    return "the rows or the columns of a and of b must be whole, aligned 16-byte vectors";
  }
  if (!has_vector_rows(problem.out, 0)) {
    return "the rows of out must be contiguous and aligned to 16 bytes";
  }
  const LayoutPlan& plan = *problem.layout;
  if (walks_of(problem) > kMaxBlocks / walk_blocks(plan, plan.by_row.groups_of(kPanelLines), 0)) {
    return "there are too many blocks for one launch";
  }
  return nullptr;
}

int chunks_of(const SddProblem& problem) {
  return static_cast<int>(ceil_div<std::int64_t>(problem.k * size_of(problem.a.dtype), kLineBytes));
}

int resident_blocks(const SddProblem& problem, const Tiling& tiling, int chunks,
                    const Device& device) {
  const int bytes = tiling.shared_bytes(size_of(problem.a.dtype), chunks);
  return std::min(tiling.blocks, blocks_that_fit(device.info().shared_bytes, bytes));
}

std::size_t workspace_size(const SddProblem& problem, const Tiling& tiling, const Config& config) {
  return bytes_of_parts(problem, tiling, config) +
         (config.knobs[kTransposesB] != 0 ? transposed_b_bytes(problem) : 0);
}

void run(KernelLauncher launcher, const Tiling& tiling, const SddProblem& problem,
         const Config& config, std::byte* workspace, const Device& device) {
  SddProblem prepared = problem;
  if (config.knobs[kTransposesB] != 0) {
    prepared.b = transpose_b(problem, workspace + bytes_of_parts(problem, tiling, config), device);
  }
  const Arguments args = make_arguments(prepared, tiling, config, workspace);
  const int shared_bytes = tiling.shared_bytes(size_of(problem.a.dtype), args.part_chunks);
  const Grid grid{.blocks = grid_blocks(problem, tiling, config),
                  .threads = tiling.threads(),
                  .shared_bytes = static_cast<std::size_t>(shared_bytes),
                  .early_start = true,
                  .block_rows = static_cast<int>(config.knobs[kParts])};
  launcher(args, grid, device);
  if (args.parts != nullptr) add_parts(args, tiling, grid, device);
}

}  // namespace kops::cuda::sdd
