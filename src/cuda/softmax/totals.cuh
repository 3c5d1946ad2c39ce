// How the threads of a tile combine what they know of its rows, always in the same order.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/reduce.cuh"
#include "cuda/softmax/mailbox.cuh"

namespace kops::cuda::softmax {

/// The lanes that differ only in the bits from `across` up to `lanes`, both powers of two.
struct LaneGroup {
  int across, lanes;

  /// Reduces one field of each total. The whole warp must call it.
  template <auto kField, class Total, int kRows, class Combine>
  __device__ __forceinline__ void reduce(Total (&rows)[kRows], Combine combine) const {
    if constexpr (kRows == 1) {
      rows[0].*kField = reduce_lanes(rows[0].*kField, combine, lanes);
    } else {
#pragma unroll 1
      for (int distance = across; distance < lanes; distance *= 2) {
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          float& value = rows[row].*kField;
          value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
        }
      }
    }
  }
};

/// One Total for each row that a thread's packs touch. A Total starts as that of no elements, and
/// has merge(other) and a static merge_lanes(rows, group).
///
/// In memory, the totals of `count` parts of a tile are [kRows][count][across].
template <class Total, int kRows>
struct Totals {
  Total rows[kRows];

  /// Called by the first `across` threads of the part.
  __device__ __forceinline__ void save(Total* parts, int count, int part, int across) const {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      parts[(row * std::int64_t{count} + part) * across + threadIdx.x % kWarpSize] = rows[row];
    }
  }

  /// Merges every `threads`-th of the `size` saved totals of each row, from `thread` on.
  __device__ __forceinline__ static Totals collect(const Total* parts, int size, int thread,
                                                   int threads) {
    Totals totals;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (thread < size) totals.rows[row] = parts[row * size + thread];
    }
#pragma unroll 1
    for (int i = thread + threads; i < size; i += threads) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        totals.rows[row].merge(parts[row * size + i]);
      }
    }
    return totals;
  }

  /// Over a team. `scratch` has room for a part from each warp.
  __device__ __forceinline__ void merge_team(Total* scratch, int across) {
    if (blockDim.x < kWarpSize) {
      return Total::merge_lanes(rows, {across, static_cast<int>(blockDim.x)});
    }
    Total::merge_lanes(rows, {across, kWarpSize});
    if (blockDim.x == kWarpSize) return;
    const auto warps = static_cast<int>(blockDim.x / kWarpSize);
    if (threadIdx.x % kWarpSize < across) save(scratch, warps, threadIdx.x / kWarpSize, across);
    __syncthreads();
    merge_saved(scratch, warps, across);
  }

  /// Over a cluster of `blocks`, after merge_team(). Each block sends to all, and then waits for
  /// all, so none is written to after it has exited.
  __device__ __forceinline__ void merge_cluster(const Mailbox& mailbox, Total* scratch, int blocks,
                                                int rank, int across) {
    mailbox.wait_until_all_open();
    const int column = static_cast<int>(threadIdx.x) & (across - 1);
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < blocks * across; i += blockDim.x) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        mailbox.send(i >> (__ffs(across) - 1), &scratch[(row * blocks + rank) * across + column],
                     rows[row]);
      }
    }
    mailbox.wait_until_full();
    merge_saved(scratch, blocks, across);
  }

 private:
  /// Every warp does it for itself, which saves a second barrier.
  __device__ __forceinline__ void merge_saved(const Total* parts, int count, int across) {
    *this = collect(parts, count * across, threadIdx.x % kWarpSize, kWarpSize);
    Total::merge_lanes(rows, {across, kWarpSize});
  }
};

}  // namespace kops::cuda::softmax
