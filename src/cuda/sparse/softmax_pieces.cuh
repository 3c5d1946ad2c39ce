// How the resident sparse softmax kernels deal out rows, and hold them in shared memory.
//
// A thread block works on one *piece* at a time: neighbouring rows of a line of the layout, as many
// as it can hold, and at most 512 bytes of each stored block. A thread keeps to one 16-byte vector
// of one row, in every n-th stored block. It alone reads what it copies, so threads meet only to
// reduce, and working in place is safe.
//
// Long lines thus make many pieces. Each matrix's storage is cut into equal *spans*, and a thread
// block takes the pieces that would start in its span if they lay one after another. So all of a
// head's get about the same bytes, whatever the lines' lengths.
#pragma once

#include "cuda/element.cuh"
#include "cuda/launch.cuh"
#include "cuda/ptx/sm80.cuh"
#include "cuda/ptx/sm90.cuh"
#include "cuda/sparse/line_search.cuh"
#include "cuda/sparse/softmax_tiling.hpp"

namespace kops::cuda::sparse_softmax {

/// Vectors `first` to `first + count` of a thread's share, which it holds at once.
struct Round {
  int first, count;
};

/// A thread's share of a piece.
struct Share {
  int batch, head;
  /// The row within the dense matrix.
  int i;
  /// Where the vectors lie within their blocks.
  int row, column;
  /// The layout's entries: the first, the distance between them, and their number, which may be 0.
  int entry, step, count;
  /// The largest `count` of any thread.
  int longest;
  /// The first entry's index on the block axis.
  int block;
  /// The bits in which the lanes of one row differ.
  int row_lanes;
};

/// Steps through a round's vectors in a sparse tensor.
template <class T>
class Cursor {
 public:
  __device__ Cursor(const Blocks& tensor, const Share& share, Round round)
      : address_(tensor.data + share.batch * tensor.batch_bytes +
                 times(share.block + round.first * share.step, tensor.block_bytes) +
                 times(share.row, tensor.row_bytes) + share.column * sizeof(T)),
        stride_(times(share.step, tensor.block_bytes)) {}

  __device__ T* next() {
    auto* current = reinterpret_cast<T*>(address_);
    address_ += stride_;
    return current;
  }

 private:
  /// One instruction.
  __device__ static std::uint64_t times(unsigned index, unsigned bytes) {
    return std::uint64_t{index} * bytes;
  }

  std::byte* address_;
  std::uint64_t stride_;
};

// Shared memory: each thread has `slots` of 16 bytes, then some words.

template <class T>
__device__ __forceinline__ T* slot(int index) {
  extern __shared__ uint4 slots[];
  return reinterpret_cast<T*>(&slots[index * blockDim.x + threadIdx.x]);
}

__device__ __forceinline__ float& word(const Tiling& tiling, int index, unsigned thread) {
  extern __shared__ uint4 slots[];
  return reinterpret_cast<float*>(&slots[tiling.slots * blockDim.x])[index * blockDim.x + thread];
}

/// Starts copying a round's vector n to slot n * kSlots + first_slot.
template <class T, int kSlots>
__device__ __forceinline__ void start_copying(const Blocks& tensor, const Share& share, Round round,
                                              int first_slot = 0) {
  Cursor<T> source(tensor, share, round);
  uint4* target = slot<uint4>(first_slot);
#pragma unroll 1
  for (int n = 0; n < round.count; ++n, target += kSlots * blockDim.x) {
    ptx::copy_async(target, source.next(), true);
  }
  ptx::commit_copies();
}

/// Over the threads of each row, in a fixed order. The whole block must call it.
template <class Combine>
__device__ __forceinline__ float reduce_rows(float value, Combine combine, const Tiling& tiling,
                                             const Share& share) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const float other = __shfl_xor_sync(kAllLanes, value, distance);
    if ((share.row_lanes & distance) != 0) value = combine(value, other);
  }
  if (blockDim.x == kWarpSize) return value;

  __syncthreads();  // an earlier call may still be reading
  word(tiling, tiling.words, threadIdx.x) = value;
  __syncthreads();
  const unsigned lane = threadIdx.x % kWarpSize;
  value = word(tiling, tiling.words, lane);
#pragma unroll 1
  for (unsigned thread = lane + kWarpSize; thread < blockDim.x; thread += kWarpSize) {
    value = combine(value, word(tiling, tiling.words, thread));
  }
  return value;
}

/// Runs two passes over a share. `Passes` has:
/// - read(round), which brings a round into shared memory and adds it to the thread's statistics;
/// - reduce(), which finds the row's statistics; later reads leave those alone;
/// - write(round), for the round that was read last.
template <class Passes>
__device__ __forceinline__ void pass_twice(Passes passes, const Share& share, int depth) {
  // There and back: the last round is still held, and those just before it are likeliest in L2.
  int stride = depth;
#pragma unroll 1
  for (int first = 0; first >= 0; first += stride) {
    const Round round{first, min(share.count - first, depth)};
    passes.read(round);
    if (first + depth >= share.longest) {
      passes.reduce();
      stride = -depth;
    }
    if (stride < 0) passes.write(round);
  }
}

/// How the threads of a block divide the pieces of one line.
template <class T>
class LineCut {
 public:
  __device__ LineCut(const Tiling& tiling, int line, BlockLines::Entries entries)
      : tiling_(tiling), line_(line), entries_(entries) {
    const int capacity = tiling.depth << tiling.thread_shift;
    while (width_shift_ > tiling.row_shift && entries.size() << width_shift_ > capacity) {
      --width_shift_;
    }
  }

  /// In each piece.
  [[nodiscard]] __device__ int rows() const { return 1 << (width_shift_ - tiling_.row_shift); }

  [[nodiscard]] __device__ Share share(int batch, int head, int first_row) const {
    const auto thread = static_cast<int>(threadIdx.x);
    const int row = first_row + (thread >> tiling_.row_shift & (rows() - 1));
    const int entry = entries_.begin + (thread >> width_shift_);
    const int step_shift = tiling_.thread_shift - width_shift_;
    const int step = 1 << step_shift;
    return {.batch = batch,
            .head = head,
            .i = (line_ << tiling_.block_shift) + row,
            .row = row,
            .column = (thread & ((1 << tiling_.row_shift) - 1)) * Vector<T>::kSize,
            .entry = entry,
            .step = step,
            .count = (entries_.end - entry + step - 1) >> step_shift,
            .longest = (entries_.size() + step - 1) >> step_shift,
            .block = head * tiling_.lines.repeated_blocks + entry,
            .row_lanes = ~((rows() - 1) << tiling_.row_shift)};
  }

 private:
  const Tiling& tiling_;
  int line_;
  BlockLines::Entries entries_;
  /// log2 of the vectors that a piece has in each stored block: at most one for each lane.
  int width_shift_ = 5;
};

/// Calls visit(share) for each piece of this thread block.
template <class T, class Visit>
__device__ __forceinline__ void for_each_piece(const Tiling& tiling, const Visit& visit) {
  const BlockLines& lines = tiling.lines;
  const unsigned inner_count = tiling.matrices_first ? tiling.matrices : tiling.spans;
  const unsigned inner = blockIdx.x % inner_count;
  const unsigned outer = blockIdx.x / inner_count;
  const unsigned matrix = tiling.matrices_first ? inner : outer;
  const unsigned span = tiling.matrices_first ? outer : inner;
  const auto batch = static_cast<int>(matrix / tiling.heads);
  const auto head = static_cast<int>(matrix % tiling.heads);

  // Positions count the rows of stored blocks.
  const std::int32_t* starts = lines.starts + head * lines.head_lines;
  const int head_begin = __ldg(starts) << tiling.block_shift;
  const int head_end = __ldg(starts + lines.count) << tiling.block_shift;
  const auto span_length = ceil_div<unsigned>(head_end - head_begin, tiling.spans);
  int position = head_begin + static_cast<int>(span * span_length);
  const int span_end = min(position + static_cast<int>(span_length), head_end);
  ptx::follow_previous_kernel();

  for (int line = 0; position < span_end; ++line) {
    const int entry = position >> tiling.block_shift;
    if (__ldg(starts + line + 1) <= entry) line = find_line(starts, lines.count, entry);
    const BlockLines::Entries entries{__ldg(starts + line), __ldg(starts + line + 1)};
    const LineCut<T> cut(tiling, line, entries);

    int first_row = 0;
    const int line_begin = entries.begin << tiling.block_shift;
    if (position > line_begin) {  // the line's first pieces belong to earlier spans
      first_row =
          ceil_div<unsigned>(position - line_begin, cut.rows() * entries.size()) * cut.rows();
      position = line_begin + first_row * entries.size();
    }
    for (; first_row < lines.block_size && position < span_end; first_row += cut.rows()) {
      visit(cut.share(ptx::anchored(batch), ptx::anchored(head), first_row));
      position += cut.rows() * entries.size();
    }
  }
}

/// Its kernel's arguments start with the tiling.
template <auto kKernel, class Argument>
void launch_pieces(const Tiling& tiling, const Device& device, const Argument& argument) {
  raise_limit<kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize>(kCommonSharedBytes);
  const Grid grid{.blocks = std::int64_t{tiling.matrices} * tiling.spans,
                  .threads = dim3(1U << tiling.thread_shift),
                  .shared_bytes = tiling.shared_bytes(),
                  .early_start = true};
  launch(kKernel, grid, device, tiling, argument);
}

/// Calls `function` with a std::type_identity of the tensors' type.
template <class Function>
void with_resident_type(DType dtype, const Function& function) {
  with_float_type(dtype, [&]<class T>(std::type_identity<T> type) {
    if constexpr (!std::is_same_v<T, double>) function(type);
  });
}

}  // namespace kops::cuda::sparse_softmax
