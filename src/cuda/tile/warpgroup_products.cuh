// Asynchronous products of a warpgroup's 64 rows, on Hopper.
#pragma once

#include "cuda/ptx/wgmma.cuh"
#include "cuda/tile/register_tile.cuh"
#include "cuda/tile/shared_tile.hpp"
#include "cuda/tile/tile_descriptor.cuh"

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
        result.values, left.along(kLeft, step), right.along(kRight, step), accumulate || step > 0);
  }
  ptx::wgmma_commit();
}

/// Starts result = left[first_row : first_row + 64] @ right', as one wgmma group.
template <class T, int kLeftRows, int kColumns, int kDepth>
__device__ __forceinline__ void start_product_transposed(
    Accumulator<kColumns>& result, const SharedTile<T, kLeftRows, kDepth>& left, int first_row,
    const SharedTile<T, kColumns, kDepth>& right) {
  const TileDescriptor a(left, first_row);
  const TileDescriptor b(right);
  result.pin();
  start_shared_product<ptx::Sums::columns, ptx::Sums::columns, kDepth, T>(result, a, b, false);
}

/// Starts result = left @ right, or += when `accumulate`, as one wgmma group.
template <class T, int kColumns, int kDepth>
__device__ __forceinline__ void start_product(Accumulator<kColumns>& result,
                                              Fragments<T, kDepth>& left,
                                              const SharedTile<T, kDepth, kColumns>& right,
                                              bool accumulate) {
  const TileDescriptor b(right);
  result.pin();
  left.pin();
  ptx::wgmma_fence();
#pragma unroll
  for (int step = 0; step < kDepth / 16; ++step) {
    ptx::Wgmma<T, kColumns>::from_registers(result.values, left.pairs[step], b.rows(step),
                                            accumulate || step > 0);
  }
  ptx::wgmma_commit();
}

/// Waits for the product into `result`, while `kYounger` later ones may run on.
template <int kYounger, int kColumns>
__device__ __forceinline__ void finish_product(Accumulator<kColumns>& result) {
  ptx::wgmma_wait<kYounger>();
  result.pin();
}

}  // namespace kops::cuda
