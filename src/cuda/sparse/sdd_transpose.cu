#include "cuda/element.cuh"
#include "cuda/launch.cuh"
#include "cuda/ptx/sm90.cuh"
#include "cuda/sparse/sdd_transpose.hpp"

namespace kops::cuda::sdd {
namespace {

using Element = std::uint16_t;

/// A thread turns a square of this side in its registers.
constexpr int kSide = Vector<Element>::kSize;
/// A warp takes a patch of squares, so that its loads and its stores both come in long runs.
constexpr int kPatchRows = 8 * kSide;
constexpr int kPatchColumns = 4 * kSide;
constexpr int kThreads = 128;

/// A broadcast axis is copied once.
struct Shape {
  std::int64_t batch, heads, k, columns;

  explicit Shape(const SddProblem& problem)
      : batch(problem.b.stride[0] == 0 ? 1 : problem.batch),
        heads(problem.b.stride[1] == 0 ? 1 : problem.heads),
        k(problem.k),
        columns(std::int64_t{problem.layout->by_row.lines.width} * problem.layout->block_size()) {}

  /// Every column starts a cache line.
  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t pitch() const {
    return round_up<std::int64_t>(k, kPatchRows);
  }

  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t patches() const {
    return batch * heads * (pitch() / kPatchRows) * ceil_div<std::int64_t>(columns, kPatchColumns);
  }
};

__device__ __forceinline__ void transpose_square(const Element* source, std::int64_t source_pitch,
                                                 std::int64_t real_rows, Element* target,
                                                 std::int64_t target_pitch) {
  Vector<Element> rows[kSide];
#pragma unroll
  for (int i = 0; i < kSide; ++i) {
    rows[i] = i < real_rows ? Vector<Element>::load(source + i * source_pitch) : Vector<Element>{};
  }
#pragma unroll
  for (int j = 0; j < kSide; ++j) {
    Vector<Element> column;
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      column.values[i] = rows[i].values[j];
    }
    column.store(target + j * target_pitch);
  }
}

__global__ void __launch_bounds__(kThreads)
    transpose(const Strided<4> source, const Strided<4> target, const Shape shape) {
  ptx::follow_previous_kernel();
  const auto lane = static_cast<int>(threadIdx.x % kWarpSize);
  const std::int64_t across = ceil_div<std::int64_t>(shape.columns, kPatchColumns);
  const std::int64_t down = shape.pitch() / kPatchRows;
  for (std::int64_t patch = grid_thread() / kWarpSize; patch < shape.patches();
       patch += grid_threads() / kWarpSize) {
    const std::int64_t column = patch % across * kPatchColumns + lane * kSide % kPatchColumns;
    const std::int64_t row =
        patch / across % down * kPatchRows + lane / (kPatchColumns / kSide) * kSide;
    const std::int64_t matrix = patch / across / down;
    const std::int64_t batch = matrix / shape.heads;
    const std::int64_t head = matrix % shape.heads;
    if (column >= shape.columns) continue;
    transpose_square(source.typed_at<Element>(batch, head, row, column), source.stride[2],
                     shape.k - row, target.typed_at<Element>(batch, head, row, column),
                     target.stride[3]);
  }
}

}  // namespace

std::size_t transposed_b_bytes(const SddProblem& problem) {
  const Shape shape(problem);
  return shape.batch * shape.heads * shape.columns * shape.pitch() * sizeof(Element);
}

Strided<4> transpose_b(const SddProblem& problem, std::byte* target, const Device& device) {
  const Shape shape(problem);
  const std::int64_t matrix = shape.columns * shape.pitch();
  const Strided<4> copy{.data = target,
                        .dtype = problem.b.dtype,
                        .stride = {shape.batch > 1 ? shape.heads * matrix : 0,
                                   shape.heads > 1 ? matrix : 0, 1, shape.pitch()},
                        .present = true};
  const std::int64_t blocks = ceil_div<std::int64_t>(shape.patches(), kThreads / kWarpSize);
  launch(transpose,
         {.blocks = striding_blocks(blocks, device), .threads = kThreads, .early_start = true},
         device, problem.b, copy, shape);
  return copy;
}

}  // namespace kops::cuda::sdd
