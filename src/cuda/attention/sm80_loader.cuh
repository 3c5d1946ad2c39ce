// Copies queries, keys and values to shared memory for the mma.sync forward kernel. Rows may lie
// anywhere, so each lane locates one row and the addresses go round by shuffle.
#pragma once

#include "cuda/attention/sm80_work.cuh"
#include "cuda/ptx/copy_async.cuh"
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
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a shuffle carries only integers
    return reinterpret_cast<const T*>(
        __shfl_sync(kAllLanes, reinterpret_cast<std::uintptr_t>(located), pass, kRowLanes));
  });
}

/// Walks a range of keys in blocks: keys, then their values, then the next keys. Nothing outside
/// the range is read.
///
/// A block's page numbers are copied to shared memory along with the keys `kAhead` blocks earlier.
/// Loads return in order, so waiting for one in a register would drain all the copies before it.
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
      if (const int* number = page_number(next_ + i * kKeys)) page_slot(i) = *number;
    }
  }

  template <class Tile>
  __device__ __forceinline__ void start_keys(Tile& tile) {
    if (problem_.page_table) {
      int& slot = page_slot(slot_);
      slot_ = slot_ + 1 == kAhead ? 0 : slot_ + 1;
      page_ = clamp_to(slot, 0, static_cast<int>(problem_.page_count) - 1);
      if (const int* number = page_number(next_ + kAhead * kKeys)) ptx::copy_async(&slot, number);
    }
    start(tile, problem_.k, problem_.head_size);
  }

  template <class Tile>
  __device__ __forceinline__ void start_values(Tile& tile) {
    start(tile, problem_.v, problem_.value_size);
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
        entry = page_;
        row %= static_cast<unsigned>(problem_.page_size);
      }
      start_gathering<kThreads>(tile, source.typed_at<const T>(entry, row, kv_head_), end_ - next_,
                                channels);
    }
    ptx::commit_copies();
  }

  __device__ __forceinline__ static int& page_slot(int index) {
    __shared__ int slots[kAhead][kThreads];
    return slots[index][threadIdx.x];
  }

  /// That of this lane's row, or null. Of an int64 it is the low half, which holds any valid
  /// number.
  [[nodiscard]] __device__ __forceinline__ const int* page_number(int first_key) const {
    const Strided<2>& table = problem_.page_table;
    const int key = first_key + located_row<kThreads>() % kKeys;
    if (!table || key >= end_) return nullptr;
    const unsigned row = sequence_.k_start + key;
    const unsigned column = row / static_cast<unsigned>(problem_.page_size);
    const int words = table.dtype == DType::i64 ? 2 : 1;
    return reinterpret_cast<const int*>(table.data) +
           table.offset_of(sequence_.index, column) * words;
  }

  const AttentionProblem& problem_;
  const Sequence& sequence_;
  int kv_head_;
  int next_, end_;
  int page_ = 0;
  int slot_ = 0;
};

}  // namespace kops::cuda::sm80
