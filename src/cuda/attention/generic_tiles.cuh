// The tiles of the generic attention kernels, for any strides, alignment, float type and head size.
//
// A block owns 16 rows, 4 a warp, and walks other rows 32 at a time. A lane holds the products of
// its warp's rows with one walked row, and later 4 of 128 channels of their sums. Wider rows take
// several blocks, each of which computes the products again.
#pragma once

#include <algorithm>
#include <array>

#include "core/attention_problem.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"

namespace kops::cuda::generic {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kRowsPerWarp = 4;
constexpr int kOwnedRows = kWarps * kRowsPerWarp;
constexpr int kWalkedRows = kWarpSize;
constexpr int kChannelsPerLane = 4;
constexpr int kChannels = kChannelsPerLane * kWarpSize;

/// One value for each row that the warp owns.
template <class T>
using PerRow = std::array<T, kRowsPerWarp>;

/// A lane's channels of one row.
template <class Value>
using Channels = std::array<Value, kChannelsPerLane>;

__device__ inline int lane() {
  return static_cast<int>(threadIdx.x);
}

__device__ inline int warp() {
  return static_cast<int>(threadIdx.y);
}

/// Where the warp's row `r` lies among the block's.
__device__ inline int owned_row(int r) {
  return warp() * kRowsPerWarp + r;
}

/// Launches nothing when there is no work.
template <class Kernel, class... Arguments>
void launch_tiles(Kernel kernel, std::int64_t tiles, const Device& device,
                  const Arguments&... arguments) {
  if (tiles == 0) return;
  launch(kernel, {striding_blocks(tiles, device), dim3(kWarpSize, kWarps)}, device, arguments...);
}

/// What a block owns: rows of one head of sequence `b`, and a range of their channels.
struct Tile {
  std::int64_t b, head, first_row, first_channel;
};

/// Each head of each sequence gets `slots` blocks for each of `parts` channel ranges. They stride
/// over its tiles, so a wrong guess at the lengths costs only time.
class Tiling {
 public:
  Tiling(const Sequences& side, std::int64_t batch, std::int64_t heads, std::int64_t channels)
      : side_(side),
        heads_(heads),
        parts_(std::max<std::int64_t>(ceil_div<std::int64_t>(channels, kChannels), 1)),
        slots_(ceil_div<std::int64_t>(side.expected_length, kOwnedRows)),
        blocks_(batch * heads * parts_ * slots_) {}

  [[nodiscard]] std::int64_t blocks() const { return blocks_; }

  template <class Visit>
  __device__ void for_each_tile(const Visit& visit) const {
    for (std::int64_t index = blockIdx.x; index < blocks_; index += gridDim.x) {
      const std::int64_t head_index = index / slots_ / parts_;
      Tile tile{.b = head_index / heads_,
                .head = head_index % heads_,
                .first_row = index % slots_ * kOwnedRows,
                .first_channel = index / slots_ % parts_ * kChannels};
      const std::int64_t length = side_[tile.b].length;
      for (; tile.first_row < length; tile.first_row += slots_ * kOwnedRows) {
        visit(tile);
      }
    }
  }

 private:
  Sequences side_;
  std::int64_t heads_, parts_, slots_, blocks_;
};

/// One head of sequence `b` in a tensor, from the sequence's row `first` on.
struct Rows {
  const Strided<4>& tensor;
  std::int64_t b, head;
  RowRange sequence;
  std::int64_t first, channels;
  /// Knows where keys lie. Null for rows that are never paged.
  const AttentionProblem* pager = nullptr;

  [[nodiscard]] __device__ bool holds(int row, std::int64_t channel) const {
    return first + row < sequence.length && channel < channels;
  }

  [[nodiscard]] __device__ std::byte* at(int row, std::int64_t channel) const {
    const KeySlot slot = pager != nullptr ? pager->key_slot(b, sequence, first + row)
                                          : KeySlot{b, sequence.start + first + row};
    return tensor.at(slot.entry, slot.row, head, channel);
  }

  /// Zero outside the sequence, where memory may hold NaN.
  template <class Value>
  [[nodiscard]] __device__ Value read(int row, std::int64_t channel) const {
    return holds(row, channel) ? load_as<Value>(at(row, channel), tensor.dtype) : 0;
  }

  /// Writes `factor` times the lane's channels of the warp's row `r`.
  template <class Value>
  __device__ void write(int r, std::int64_t first_channel, const Channels<Value>& values,
                        Value factor = 1) const {
#pragma unroll
    for (int c = 0; c < kChannelsPerLane; ++c) {
      const std::int64_t channel = first_channel + c * kWarpSize + lane();
      if (!holds(owned_row(r), channel)) continue;
      store_as(at(owned_row(r), channel), tensor.dtype, factor * values[c]);
    }
  }
};

/// The dot products of the warp's rows with the lane's, each summed in the order of the channels.
/// The whole block must call it.
template <class Value>
__device__ PerRow<Value> dot_rows(const Rows& owned, const Rows& walked) {
  __shared__ Value left[kOwnedRows][kWarpSize];
  __shared__ Value right[kWalkedRows][kWarpSize + 1];
  PerRow<Value> dots{};
  for (std::int64_t first = 0; first < owned.channels; first += kWarpSize) {
#pragma unroll 1
    for (int row = warp(); row < kWalkedRows; row += kWarps) {
      if (row < kOwnedRows) left[row][lane()] = owned.read<Value>(row, first + lane());
      right[row][lane()] = walked.read<Value>(row, first + lane());
    }
    __syncthreads();
#pragma unroll 8
    for (int c = 0; c < kWarpSize; ++c) {
#pragma unroll
      for (int r = 0; r < kRowsPerWarp; ++r) {
        dots[r] = fma(left[owned_row(r)][c], right[lane()][c], dots[r]);
      }
    }
    __syncthreads();
  }
  return dots;
}

/// Adds to each owned row's sums the walked rows, weighted by their lanes' `weights`. The whole
/// block must call it.
template <class Value>
__device__ void add_weighted_rows(PerRow<Channels<Value>>& sums, const PerRow<Value>& weights,
                                  const Rows& walked, std::int64_t first_channel) {
  __shared__ Value rows[kWalkedRows][kChannels];
  if (first_channel >= walked.channels) return;
#pragma unroll 1
  for (int index = warp(); index < kWalkedRows * kChannelsPerLane; index += kWarps) {
    const int row = index / kChannelsPerLane;
    const int channel = index % kChannelsPerLane * kWarpSize + lane();
    rows[row][channel] = walked.read<Value>(row, first_channel + channel);
  }
  __syncthreads();
  // A tile is summed apart first, which keeps the rounding error of long sequences down.
  PerRow<Channels<Value>> added{};
#pragma unroll 2
  for (int row = 0; row < kWalkedRows; ++row) {
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      const Value weight = __shfl_sync(kAllLanes, weights[r], row);
#pragma unroll
      for (int c = 0; c < kChannelsPerLane; ++c) {
        added[r][c] += weight * rows[row][c * kWarpSize + lane()];
      }
    }
  }
#pragma unroll
  for (int n = 0; n < kRowsPerWarp * kChannelsPerLane; ++n) {
    sums[n / kChannelsPerLane][n % kChannelsPerLane] +=
        added[n / kChannelsPerLane][n % kChannelsPerLane];
  }
  __syncthreads();
}

}  // namespace kops::cuda::generic
