// Fills a shared tile from global rows with cp.async.
#pragma once

#include "cuda/ptx/sm80.cuh"
#include "cuda/tile/shared_tile.cuh"

namespace kops::cuda {

/// By `kThreads` threads, of which this is number `thread`. `row_address(r)` gives tile row r in
/// global memory, aligned to 16 bytes. Rows from `rows` on and channels from `channels` on become
/// zeros, and are not read.
template <int kThreads, class T, int kRows, int kColumns, class RowAddress>
__device__ __forceinline__ void start_copying_rows(SharedTile<T, kRows, kColumns>& tile, int thread,
                                                   int rows, int channels,
                                                   const RowAddress& row_address) {
  // Eight threads take a row, so each keeps one row address for all its chunks.
  constexpr int kRowThreads = 8;
  constexpr int kChunks = kColumns / 8;
  constexpr int kRowsAtOnce = kThreads / kRowThreads;
  static_assert(kRows % kRowsAtOnce == 0);
#pragma unroll
  for (int first = 0; first < kRows; first += kRowsAtOnce) {
    const int row = first + thread / kRowThreads;
    const T* source = row_address(row);
#pragma unroll
    for (int slab = 0; slab < kChunks; slab += kRowThreads) {
      const int chunk = slab + thread % kRowThreads;
      if (slab + kRowThreads > kChunks && chunk >= kChunks) continue;
      ptx::copy_async(&tile.chunk(row, chunk), source + 8 * chunk,
                      row < rows && 8 * chunk < channels);
    }
  }
}

}  // namespace kops::cuda
