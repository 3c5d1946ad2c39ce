#include "cuda/attention/padding.hpp"

#include "cuda/element.cuh"
#include "cuda/launch.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 256;

/// A warp takes one row of one batch entry, with all its heads.
__global__ void __launch_bounds__(kThreads)
    fill_padding(const __grid_constant__ AttentionProblem problem, bool vectors) {
  const std::int64_t rows = problem.queries.rows;
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  const int width = vectors ? kVectorBytes / size_of(problem.out.dtype) : 1;
  const std::int64_t per_head = problem.value_size / width;

  for (std::int64_t index = grid_thread() / kWarpSize; index < problem.batch * rows;
       index += grid_threads() / kWarpSize) {
    const std::int64_t b = index / rows;
    const std::int64_t row = index % rows;
    const RowRange sequence = problem.queries[b];
    if (row >= sequence.start && row < sequence.start + sequence.length) continue;

    for (std::int64_t i = lane; i < problem.heads * per_head; i += kWarpSize) {
      std::byte* address = problem.out.at(b, row, i / per_head, i % per_head * width);
      if (vectors) {
        *reinterpret_cast<uint4*>(address) = {};
      } else {
        store_as(address, problem.out.dtype, 0.0F);
      }
    }
    for (std::int64_t head = lane; problem.lse && head < problem.heads; head += kWarpSize) {
      store(-kInfinity<float>, problem.lse, b, head, row);
    }
  }
}

}  // namespace

void fill_padded_rows(const AttentionProblem& problem, const Device& device) {
  if (problem.queries.packed || problem.queries.uniform()) return;
  const auto blocks =
      ceil_div<std::int64_t>(problem.batch * problem.queries.rows * kWarpSize, kThreads);
  launch(fill_padding, {striding_blocks(blocks, device), kThreads}, device, problem,
         has_vector_rows(problem.out, problem.value_size));
}

}  // namespace kops::cuda
