// The decode kernels' arguments, and how they cut a batch's keys into pieces.
//
// A decode step lasts microseconds, of which a general prologue would take half. So the arguments
// are small and 32-bit, with every division already made by the host.
#pragma once

#include "cuda/attention/schedule.hpp"
#include "cuda/reduce.cuh"
#include "cuda/tile/online_softmax.cuh"

namespace kops::cuda::decode {

/// The keys that a warp takes at a time. They never straddle two pages.
constexpr int kStageKeys = 16;

/// Indices read as int32. Of an int64 that is the low half, which holds any valid value.
struct Indices {
  const int* data = nullptr;
  int stride = 0;

  __device__ const int& operator[](int index) const { return data[std::int64_t{index} * stride]; }
};

/// One sequence's keys.
struct Keys {
  int start, length;
  /// Of the first query.
  int position;
  /// The stages that hold a visible key.
  Interval stages;
};

/// A sequence's pieces, numbered through the batch.
struct Share {
  int sequence;
  Interval pieces;
};

/// All that decides the pieces, which both kernels work out alike from the lengths on the device.
struct Cutting {
  Indices starts, lens;
  /// Whether `lens` holds the sequences' ends instead.
  bool running;
  bool has_position;
  int position;
  int batch, key_rows, q_length;
  Window window;
  /// How many pieces the batch should have in all. Zero leaves every sequence whole.
  int target;
  /// No piece is cut shorter than about this many stages.
  int min_stages;

  [[nodiscard]] __device__ __forceinline__ Keys keys_of(int sequence) const {
    const int start = starts.data != nullptr ? clamp_to(starts[sequence], 0, key_rows) : 0;
    const int given = lens.data != nullptr ? clamp_to(lens[sequence], 0, key_rows) : key_rows;
    const int length = clamp_to(running ? given - start : given, 0, key_rows - start);
    const int first = has_position ? position : length - q_length;
    const auto [begin, end] = window.visible({first, first + q_length}, {0, length});
    const auto stage = [](int key) {
      return static_cast<int>(static_cast<unsigned>(key) / kStageKeys);
    };
    return {
        start, length, first, {stage(begin), stage(begin < end ? end + kStageKeys - 1 : begin)}};
  }

  /// The first sequence for which `wanted(sequence, its last piece)` holds, or a negative one. Each
  /// gets its proportion of the target and one piece at least, so there are at most target + batch.
  /// The whole warp must call it.
  template <class Wanted>
  [[nodiscard]] __device__ __forceinline__ Share find(const Wanted& wanted) const {
    const int lane = lane_index();
    const auto stages_of = [&](int sequence) {
      return static_cast<float>(sequence < batch ? keys_of(sequence).stages.size() : 0);
    };
    float stages = stages_of(lane);
    float total = stages;
#pragma unroll 1
    for (int first = kWarpSize; first < batch; first += kWarpSize) {
      total += stages_of(first + lane);
    }
    const auto goal = static_cast<float>(target);
    const float per_stage =
        __fdividef(goal, fmaxf(reduce_lanes(total, Sum{}), goal * static_cast<float>(min_stages)));

    int before = 0;
#pragma unroll 1
    for (int first = 0; first < batch; first += kWarpSize) {
      if (first > 0) stages = stages_of(first + lane);
      // Rounding leans down, since pieces beyond the target wait for a second wave.
      const int count =
          first + lane < batch ? max(static_cast<int>(fmaf(stages, per_stage, 0.25F)), 1) : 0;
      const int through = before + running_sum(count);
      const unsigned found =
          __ballot_sync(kAllLanes, count > 0 && wanted(first + lane, through - 1));
      if (found != 0) {
        const int owner = __ffs(static_cast<int>(found)) - 1;
        return {first + owner,
                {__shfl_sync(kAllLanes, through - count, owner),
                 __shfl_sync(kAllLanes, through, owner)}};
      }
      before = __shfl_sync(kAllLanes, through, kWarpSize - 1);
    }
    return {-1, {}};
  }
};

/// A tensor of [entry, row, head] rows, with strides in elements.
template <class Element>
struct Rows {
  Element* data = nullptr;
  std::int64_t entry_stride = 0;
  int row_stride = 0, head_stride = 0;

  template <class T = Element>
  [[nodiscard]] __device__ T* at(int entry, int row, int head) const {
    return reinterpret_cast<T*>(data + entry * entry_stride + std::int64_t{row} * row_stride +
                                std::int64_t{head} * head_stride);
  }
};

/// A tile's row is one query of one head, and the heads that share a key head are neighbours.
struct Row {
  int query, head;
};

struct Arguments {
  Cutting cutting;
  Rows<std::uint16_t> q, k, v, out;
  Rows<float> lse;
  Strided<1> sinks;
  /// The pages of sequence 0, and the distance to the next sequence's.
  Indices pages;
  int table_stride, page_size, page_count;
  int head_size, value_size;
  /// Query heads for each key head, and the rows of a tile.
  int sharing, rows;
  /// ceil(2^16 / sharing), which divides a row's number exactly.
  int inverse_sharing;
  SoftmaxScale scale;
  /// The pieces' results, [piece, key head, row] and the same with channels.
  PartialSum* piece_sums;
  float* piece_values;

  [[nodiscard]] __device__ Row row(int kv_head, int index) const {
    const int query = index * inverse_sharing >> 16;
    return {query, (kv_head - query) * sharing + index};
  }
};

}  // namespace kops::cuda::decode
