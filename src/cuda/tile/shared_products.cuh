// A warpgroup's product of two operands in shared memory, in any orientation, on Hopper.
#pragma once

#include "cuda/ptx/wgmma.cuh"
#include "cuda/tile/register_tile.cuh"
#include "cuda/tile/shared_tile.cuh"

namespace kops::cuda {

/// Starts result = left right, or += when `accumulate`, as one wgmma group. It sums `kDepth` rows
/// or columns of each tile, from where the tile's descriptor points.
template <ptx::Sums kLeft, ptx::Sums kRight, int kDepth, class T, int kColumns, class Left,
          class Right>
__device__ __forceinline__ void start_shared_product(Accumulator<kColumns>& result,
                                                     const TileDescriptor<Left>& left,
                                                     const TileDescriptor<Right>& right,
                                                     bool accumulate) {
  if (accumulate) result.pin();
  ptx::wgmma_fence();
#pragma unroll
  for (int step = 0; step < kDepth / 16; ++step) {
    ptx::Wgmma<T, kColumns>::template from_shared<kLeft, kRight>(
        result.values, kLeft == ptx::Sums::rows ? left.rows(step) : left.columns(step),
        kRight == ptx::Sums::rows ? right.rows(step) : right.columns(step), accumulate || step > 0);
  }
  ptx::wgmma_commit();
}

/// Writes a warp's 16 rows to `tile`. `first_column` is a multiple of 16.
template <class T, int kRows, int kTileColumns, int kColumns>
__device__ __forceinline__ void store_fragments(SharedTile<T, kRows, kTileColumns>& tile,
                                                int first_row, int first_column,
                                                const Fragments<T, kColumns>& source) {
  const int lane = lane_index();
#pragma unroll
  for (int step = 0; step < kColumns / 16; ++step) {
    ptx::store_matrices(&tile.chunk(first_row + lane % 16, first_column / 8 + 2 * step + lane / 16),
                        source.pairs[step]);
  }
}

}  // namespace kops::cuda
