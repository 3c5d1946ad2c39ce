// Products of one warp with mma.sync. A warp takes `kTiles` register tiles of 16 rows at once, so
// that each piece of the right operand is read from shared memory only once for all of them. Every
// `first_row` is a multiple of 8.
#pragma once

#include "cuda/ptx/sm80.cuh"
#include "cuda/tile/chunk_cursor.cuh"
#include "cuda/tile/register_tile.cuh"
#include "cuda/tile/shared_tile.cuh"

namespace kops::cuda {

/// The left operand tile[first_row : +16, 16 step : +16].
template <class Tile>
__device__ __forceinline__ void load_left(std::uint32_t (&pairs)[4], Tile& tile, int first_row,
                                          int step) {
  const int lane = lane_index();
  ptx::load_matrices<false>(pairs, chunk_after(tile, lane % 16, lane / 16, first_row, 2 * step));
}

/// result[t] += left[t] @ right[first_row : +kColumns, 16 step : +16]', for one step of the depth.
template <class T, int kTiles, int kColumns, int kRightRows, int kDepth>
__device__ __forceinline__ void multiply_step_transposed(Accumulator<kColumns> (&result)[kTiles],
                                                         const std::uint32_t (&left)[kTiles][4],
                                                         SharedTile<T, kRightRows, kDepth>& right,
                                                         int first_row, int step) {
  const int lane = lane_index();
#pragma unroll
  for (int n = 0; n < kColumns / 16; ++n) {
    std::uint32_t b[4];
    ptx::load_matrices<false>(b, chunk_after(right, lane / 16 * 8 + lane % 8, lane / 8 % 2,
                                             first_row + 16 * n, 2 * step));
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      ptx::mma<T>(&result[t].values[8 * n], left[t], b[0], b[1]);
      ptx::mma<T>(&result[t].values[8 * n + 4], left[t], b[2], b[3]);
    }
  }
}

/// result[t] += left[t] @ right[first_row : +16, 16 first_step : +kColumns].
template <class T, int kTiles, int kColumns, int kRightRows, int kRightColumns>
__device__ __forceinline__ void multiply_step(Accumulator<kColumns> (&result)[kTiles],
                                              const std::uint32_t (&left)[kTiles][4],
                                              SharedTile<T, kRightRows, kRightColumns>& right,
                                              int first_row, int first_step = 0) {
  const int lane = lane_index();
#pragma unroll
  for (int n = 0; n < kColumns / 16; ++n) {
    std::uint32_t b[4];
    ptx::load_matrices<true>(
        b, chunk_after(right, lane % 16, lane / 16, first_row, 2 * (first_step + n)));
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      ptx::mma<T>(&result[t].values[8 * n], left[t], b[0], b[1]);
      ptx::mma<T>(&result[t].values[8 * n + 4], left[t], b[2], b[3]);
    }
  }
}

}  // namespace kops::cuda
