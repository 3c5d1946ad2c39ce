// The moves and products of tiles that the mma.sync backward kernels add to those of cuda/tile.
#pragma once

#include "cuda/tile/warp_products.cuh"

namespace kops::cuda::sm80_backward {

template <int kTiles, int kColumns>
__device__ __forceinline__ void clear(Accumulator<kColumns> (&tiles)[kTiles]) {
#pragma unroll
  for (int t = 0; t < kTiles; ++t) {
    tiles[t].for_each([](float& value, int, int) { value = 0; });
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

/// Rounds register tiles into `tile`, from row `first_row` and column 16 * first_step.
template <class T, int kTiles, int kColumns, int kTileRows, int kTileColumns>
__device__ __forceinline__ void store_rounded(SharedTile<T, kTileRows, kTileColumns>& tile,
                                              int first_row, int first_step,
                                              const Accumulator<kColumns> (&source)[kTiles]) {
#pragma unroll
  for (int step = 0; step < kColumns / 16; ++step) {
    std::uint32_t pairs[kTiles][4];
    round_lefts<T>(pairs, source, step);
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i) {
      void* chunk = chunk_after(tile, row_in_warp(0), 0, first_row + 16 * (i / 4) + 8 * (i % 2),
                                2 * (first_step + step) + i / 2 % 2);
      static_cast<std::uint32_t*>(chunk)[lane_index() % kQuadLanes] = pairs[i / 4][i % 4];
    }
  }
}

/// A block of `kThreads` writes the corner [rows, channels] of `tile` to rows `stride` apart.
template <int kThreads, class T, int kRows, int kColumns>
__device__ __forceinline__ void write_rows(T* target, std::int64_t stride, int rows, int channels,
                                           SharedTile<T, kRows, kColumns>& tile) {
  constexpr int kChunks = kColumns / 8;
#pragma unroll 4
  for (int index = static_cast<int>(threadIdx.x); index < kRows * kChunks; index += kThreads) {
    const int row = index / kChunks;
    const int chunk = index % kChunks;
    if (row >= rows || 8 * chunk >= channels) continue;
    reinterpret_cast<uint4*>(target + row * stride)[chunk] = tile.chunk(row, chunk);
  }
}

}  // namespace kops::cuda::sm80_backward
