// Products of one warp with mma.sync. A warp takes `kTiles` register tiles of 16 rows at once, so
// that each piece of the right operand is read from shared memory only once for all of them. Every
// `first_row` is a multiple of 8.
#pragma once

#include "cuda/ptx/math.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/tile/chunk_after.cuh"
#include "cuda/tile/register_tile.cuh"
#include "cuda/tile/shared_tile.hpp"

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

/// Step `step` of the depth, as left operands, for `kTiles` times 16 rows from `first_row`.
template <int kTiles, class Tile>
__device__ __forceinline__ void load_lefts(std::uint32_t (&left)[kTiles][4], Tile& tile,
                                           int first_row, int step) {
#pragma unroll
  for (int t = 0; t < kTiles; ++t) {
    load_left(left[t], tile, first_row + kWarpRows * t, step);
  }
}

/// The same for the transpose of `tile`.
template <int kTiles, class Tile>
__device__ __forceinline__ void load_transposed_lefts(std::uint32_t (&left)[kTiles][4], Tile& tile,
                                                      int first_row, int step) {
  const int lane = lane_index();
#pragma unroll
  for (int t = 0; t < kTiles; ++t) {
    ptx::load_matrices<true>(left[t], chunk_after(tile, lane / 16 * 8 + lane % 8, lane / 8 % 2,
                                                  16 * step, first_row / 8 + 2 * t));
  }
}

/// result += left[left_row : +16 kTiles] @ right[right_row : +kColumns]'.
template <class T, int kTiles, int kColumns, int kLeftRows, int kRightRows, int kDepth>
__device__ __forceinline__ void multiply_rows(Accumulator<kColumns> (&result)[kTiles],
                                              SharedTile<T, kLeftRows, kDepth>& left, int left_row,
                                              SharedTile<T, kRightRows, kDepth>& right,
                                              int right_row) {
#pragma unroll
  for (int step = 0; step < kDepth / 16; ++step) {
    std::uint32_t operands[kTiles][4];
    load_lefts(operands, left, left_row, step);
    multiply_step_transposed(result, operands, right, right_row, step);
  }
}

/// Columns 16 * step onwards of register tiles, rounded to T as left operands.
template <class T, int kTiles, int kColumns>
__device__ __forceinline__ void round_lefts(std::uint32_t (&left)[kTiles][4],
                                            const Accumulator<kColumns> (&source)[kTiles],
                                            int step) {
#pragma unroll
  for (int i = 0; i < 4 * kTiles; ++i) {
    const float* values = &source[i / 4].values[8 * step + 2 * (i % 4)];
    left[i / 4][i % 4] = ptx::pack<T>(values[0], values[1]);
  }
}

}  // namespace kops::cuda
