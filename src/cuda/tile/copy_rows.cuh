// Fills a shared tile from global rows with cp.async.
#pragma once

#include "cuda/ptx/copy_async.cuh"
#include "cuda/tile/chunk_after.cuh"
#include "cuda/tile/shared_tile.hpp"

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
  static_assert(kRows % kRowsAtOnce == 0 && kRowsAtOnce % 8 == 0);
  const int own_row = thread / kRowThreads;
  const int own_chunk = thread % kRowThreads;
#pragma unroll
  for (int first = 0; first < kRows; first += kRowsAtOnce) {
    const T* source = row_address(first + own_row) + 8 * own_chunk;
#pragma unroll
    for (int slab = 0; slab < kChunks; slab += kRowThreads) {
      if (slab + kRowThreads > kChunks && slab + own_chunk >= kChunks) continue;
      ptx::copy_async(chunk_after(tile, own_row, own_chunk, first, slab), source + 8 * slab,
                      first < rows - own_row && 8 * slab < channels - 8 * own_chunk);
    }
  }
}

}  // namespace kops::cuda
