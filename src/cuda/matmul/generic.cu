// Matmul for any strides, alignment, type and option, without tensor cores.
//
// Tiling: a block of 16 x 16 threads computes 64 x 64 results, 4 x 4 a thread, from 16-deep panels
// that are converted to the accumulator's type in shared memory. Blocks stride over tiles and
// batches.
#include "core/kernel.hpp"
#include "cuda/launch.cuh"
#include "cuda/matmul/epilogue.cuh"

namespace kops::cuda {
namespace {

constexpr int kSide = 16;
constexpr int kThreads = kSide * kSide;
constexpr int kPerThread = 4;
constexpr int kTile = kSide * kPerThread;
constexpr int kDepth = 16;

/// Padded, so that filling it along either axis avoids bank conflicts.
template <class Accumulator>
using Panel = Accumulator[kDepth][kTile + 1];

/// panel[d][r] = matrix[first_row + r, first_depth + d], and zero outside the matrix.
template <class Accumulator>
__device__ void load_panel(Panel<Accumulator>& panel, const Strided<2>& matrix, std::int64_t rows,
                           std::int64_t depth, std::int64_t first_row, std::int64_t first_depth) {
  const bool along_depth = llabs(matrix.stride[1]) == 1;
  for (int index = static_cast<int>(threadIdx.x); index < kDepth * kTile; index += kThreads) {
    const int d = along_depth ? index % kDepth : index / kTile;
    const int r = along_depth ? index / kDepth : index % kTile;
    const bool inside = first_row + r < rows && first_depth + d < depth;
    panel[d][r] = inside ? load<Accumulator>(matrix, first_row + r, first_depth + d) : 0;
  }
}

template <class Accumulator>
__device__ void multiply_tile(const MatmulProblem& problem, const BatchOffsets& batch,
                              std::int64_t first_row, std::int64_t first_column) {
  __shared__ Panel<Accumulator> a_panel;
  __shared__ Panel<Accumulator> b_panel;
  const Strided<2> a = problem.a.shifted(batch[MatmulProblem::kA]);
  const Strided<2> b_transposed = transposed(problem.b.shifted(batch[MatmulProblem::kB]));
  const int row = static_cast<int>(threadIdx.x) / kSide;
  const int column = static_cast<int>(threadIdx.x) % kSide;

  Accumulator sums[kPerThread * kPerThread] = {};
  for (std::int64_t depth = 0; depth < problem.k; depth += kDepth) {
    load_panel<Accumulator>(a_panel, a, problem.m, problem.k, first_row, depth);
    load_panel<Accumulator>(b_panel, b_transposed, problem.n, problem.k, first_column, depth);
    __syncthreads();
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
#pragma unroll
      for (int s = 0; s < kPerThread * kPerThread; ++s) {
        sums[s] +=
            a_panel[d][row + s / kPerThread * kSide] * b_panel[d][column + s % kPerThread * kSide];
      }
    }
    __syncthreads();
  }

  // Through shared memory, so that the long epilogue is a loop and the sums stay in registers.
  for (int strip = 0; strip < kPerThread; ++strip) {
#pragma unroll
    for (int s = 0; s < kPerThread * kPerThread; ++s) {
      if (s / kPerThread == strip) a_panel[row][column + s % kPerThread * kSide] = sums[s];
    }
    const std::int64_t i = first_row + row + strip * kSide;
#pragma unroll 1
    for (int c = column; c < kTile && i < problem.m && first_column + c < problem.n; c += kSide) {
      finish_element(problem, batch, i, first_column + c, a_panel[row][c]);
    }
  }
  __syncthreads();
}

template <class Accumulator>
__global__ void __launch_bounds__(kThreads)
    multiply_tiles(const __grid_constant__ MatmulProblem problem) {
  const auto columns = ceil_div<std::int64_t>(problem.n, kTile);
  const auto per_batch = ceil_div<std::int64_t>(problem.m, kTile) * columns;
  for (std::int64_t index = blockIdx.x; index < per_batch * problem.batches.count;
       index += gridDim.x) {
    const std::int64_t tile = index % per_batch;
    multiply_tile<Accumulator>(problem, problem.batches.offsets(index / per_batch),
                               tile / columns * kTile, tile % columns * kTile);
  }
}

void run(const MatmulProblem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  const std::int64_t tiles = ceil_div<std::int64_t>(problem.m, kTile) *
                             ceil_div<std::int64_t>(problem.n, kTile) * problem.batches.count;
  with_accumulator_type(problem.a.dtype, [&]<class Accumulator>(std::type_identity<Accumulator>) {
    launch(multiply_tiles<Accumulator>, {striding_blocks(tiles, device), kThreads}, device,
           problem);
  });
}

}  // namespace

extern const Kernel<MatmulProblem> kMatmulGeneric{
    .name = "generic", .launch = run, .fallback = true};

}  // namespace kops::cuda
