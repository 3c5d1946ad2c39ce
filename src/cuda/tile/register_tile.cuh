// Tiles of 16 rows in a warp's registers, in the layout that both mma.sync and wgmma use. For
// wgmma, warp w of a warpgroup holds rows 16 w to 16 w + 15 of 64.
//
// A thread holds two rows, 8 apart, and in each two neighbouring columns out of every 8. So four
// lanes, a quad, share a pair of rows.
#pragma once

#include <cstdint>

#include "cuda/launch.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/tile/shared_tile.hpp"

namespace kops::cuda {

__device__ __forceinline__ int lane_index() {
  return static_cast<int>(threadIdx.x % kWarpSize);
}

/// For what would otherwise be hoisted, and hold registers through a main loop. Masked after
/// anchoring, so that the compiler still knows its range.
__device__ __forceinline__ int anchored_lane() {
  return ptx::anchored(static_cast<int>(threadIdx.x)) & (kWarpSize - 1);
}

/// Within the block, and known to be uniform. The whole warp must call it.
__device__ __forceinline__ int warp_index() {
  return ptx::uniform(static_cast<int>(threadIdx.x / kWarpSize));
}

/// The row, within its warp's 16, of this thread's half 0 or 1.
__device__ __forceinline__ int row_in_warp(int half) {
  return lane_index() / kQuadLanes + 8 * half;
}

/// What this thread adds to the columns that Accumulator::for_each() gives.
__device__ __forceinline__ int lane_column() {
  return 2 * (lane_index() % kQuadLanes);
}

template <int kColumns>
struct Accumulator {
  float values[kColumns / 2];

  /// Calls function(value, half, column), unrolled, so `half` and `column` are constants.
  template <class Function>
  __device__ __forceinline__ void for_each(const Function& function) {
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) {
      function(values[i], i / 2 % 2, i / 4 * 8 + i % 2);
    }
  }

  /// Keeps the compiler from moving a use of the values across a wgmma fence or wait.
  __device__ __forceinline__ void pin() { ptx::pin(values); }
};

template <int kColumns>
__device__ __forceinline__ void clear(Accumulator<kColumns>& sums) {
  sums.for_each([](float& value, int, int) { value = 0; });
}

template <int kTiles, int kColumns>
__device__ __forceinline__ void clear(Accumulator<kColumns> (&tiles)[kTiles]) {
#pragma unroll
  for (int t = 0; t < kTiles; ++t) {
    clear(tiles[t]);
  }
}

/// An Accumulator rounded to T. Its layout is already that of a left operand, 16 columns a step.
template <class T, int kColumns>
struct Fragments {
  static constexpr int kSteps = kColumns / 16;
  std::uint32_t pairs[kSteps][4];

  __device__ __forceinline__ void round_from(const Accumulator<kColumns>& source) {
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      pairs[i / 4][i % 4] = ptx::pack<T>(source.values[2 * i], source.values[2 * i + 1]);
    }
  }

  __device__ __forceinline__ void pin() {
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      asm volatile("" : "+r"(pairs[i / 4][i % 4])::"memory");
    }
  }
};

/// Two neighbouring sums times a factor, rounded. A factor of zero gives zeros even from NaN.
template <class T>
__device__ __forceinline__ std::uint32_t pack_scaled(float factor, const float* pair) {
  return factor == 0 ? 0 : ptx::pack<T>(factor * pair[0], factor * pair[1]);
}

/// On Hopper, writes a warp's 16 rows to `tile`. `first_column` is a multiple of 16.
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

/// The same for sums that are yet to be scaled, each row by its factor.
template <class T, int kRows, int kColumns>
__device__ __forceinline__ void store_scaled(SharedTile<T, kRows, kColumns>& tile, int first_row,
                                             const Accumulator<kColumns>& source,
                                             const float (&factors)[2]) {
  const int lane = ptx::anchored(lane_index());
#pragma unroll
  for (int step = 0; step < kColumns / 16; ++step) {
    std::uint32_t pairs[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pairs[i] = pack_scaled<T>(factors[i % 2], &source.values[8 * step + 2 * i]);
    }
    ptx::store_matrices(&tile.chunk(first_row + lane % 16, 2 * step + lane / 16), pairs);
  }
}

}  // namespace kops::cuda
