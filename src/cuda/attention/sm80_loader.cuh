// Copies queries, keys and values to shared memory for the mma.sync forward kernel. Rows may lie
// anywhere, so each lane locates one row and the addresses go round by shuffle.
#pragma once

#include "cuda/attention/sm80_work.cuh"
#include "cuda/tile/copy_rows.cuh"

namespace kops::cuda::sm80 {

/// start_copying_rows() gives a row to this many lanes, and then another in each pass.
constexpr unsigned kRowLanes = 8;

/// The tile row that this lane locates: lane n of a row's lanes takes that of pass n. It may lie
/// beyond the tile.
template <int kThreads>
__device__ __forceinline__ int located_row() {
  const unsigned thread = threadIdx.x % kThreads;
  return static_cast<int>(thread % kRowLanes * (kThreads / kRowLanes) + thread / kRowLanes);
}

/// `located` is the address of this lane's located_row().
template <int kThreads, class T, int kRows, int kColumns>
__device__ __forceinline__ void start_gathering(SharedTile<T, kRows, kColumns>& tile,
                                                const T* located, int rows, std::int64_t channels) {
  static_assert(kRows <= kThreads);
  const auto thread = static_cast<int>(threadIdx.x % kThreads);
  start_copying_rows<kThreads>(tile, thread, rows, static_cast<int>(channels), [&](unsigned row) {
    const auto pass = static_cast<int>(row / (kThreads / kRowLanes));
    return reinterpret_cast<const T*>(
        __shfl_sync(kAllLanes, reinterpret_cast<std::uintptr_t>(located), pass, kRowLanes));
  });
}

/// Walks a range of keys in blocks: keys, then their values, then the next keys. Page numbers are
/// read `kAhead` blocks before they are needed. Nothing outside the range is read.
template <class T, int kThreads, int kKeys, int kAhead>
class BlockLoader {
 public:
  __device__ __forceinline__ BlockLoader(const AttentionProblem& problem, const Sequence& sequence,
                                         int kv_head, Interval keys)
      : problem_(problem),
        sequence_(sequence),
        kv_head_(kv_head),
        next_(keys.begin),
        end_(keys.end) {
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      pages_[i] = read_page(next_ + i * kKeys);
    }
  }

  template <class Tile>
  __device__ __forceinline__ void start_keys(Tile& tile) {
    start(tile, problem_.k, problem_.head_size);
  }

  template <class Tile>
  __device__ __forceinline__ void start_values(Tile& tile) {
    start(tile, problem_.v, problem_.value_size);
#pragma unroll
    for (int i = 1; i < kAhead; ++i) {
      pages_[i - 1] = pages_[i];
    }
    pages_[kAhead - 1] = read_page(next_ + kAhead * kKeys);
    next_ += kKeys;
  }

 private:
  /// Commits a group even after the last block, so that waits can count groups.
  template <class Tile>
  __device__ __forceinline__ void start(Tile& tile, const Strided<4>& source,
                                        std::int64_t channels) const {
    if (next_ < end_) {
      int entry = sequence_.index;
      unsigned row = sequence_.k_start + next_ + located_row<kThreads>();
      if (problem_.page_table) {
        entry = clamp_to(pages_[0], 0, static_cast<int>(problem_.page_count) - 1);
        row %= static_cast<unsigned>(problem_.page_size);
      }
      start_gathering<kThreads>(tile, source.typed_at<const T>(entry, row, kv_head_), end_ - next_,
                                channels);
    }
    ptx::commit_copies();
  }

  /// Of an int64 it reads the low half, which holds any valid page number.
  [[nodiscard]] __device__ __forceinline__ int read_page(int first_key) const {
    if (!problem_.page_table) return 0;
    const int key = first_key + located_row<kThreads>() % kKeys;
    if (key >= end_) return 0;
    const unsigned row = sequence_.k_start + key;
    const unsigned column = row / static_cast<unsigned>(problem_.page_size);
    const Strided<2>& table = problem_.page_table;
    const int words = table.dtype == DType::i64 ? 2 : 1;
    return reinterpret_cast<const int*>(
        table.data)[table.offset_of(sequence_.index, column) * words];
  }

  const AttentionProblem& problem_;
  const Sequence& sequence_;
  int kv_head_;
  int next_, end_;
  int pages_[kAhead];
};

}  // namespace kops::cuda::sm80
