// How the mma.sync backward kernel's results leave: through shared memory, or added in turns.
#pragma once

#include "cuda/tile/warp_products.cuh"

namespace kops::cuda::sm80_backward {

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

/// By a whole warp. Overlapping sequences can only raise the count, so they cannot make it hang.
__device__ __forceinline__ void wait_for_turn(const int* count, int turn) {
  int seen = 0;
  do {
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
  } while (__any_sync(kAllLanes, seen < turn));
}

/// By a whole warp, whose earlier additions the next in turn will see.
__device__ __forceinline__ void end_turn(int* count) {
  __syncwarp();
  asm volatile(
      "{ .reg .pred leader; setp.eq.s32 leader, %1, 0;\n"
      "@leader red.release.gpu.global.add.s32 [%0], 1; }" ::"l"(count),
      "r"(lane_index())
      : "memory");
}

}  // namespace kops::cuda::sm80_backward
