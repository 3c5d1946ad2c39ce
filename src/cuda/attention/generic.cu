// Attention forward for any strides, alignment, float type, head size and option, without tensor
// cores and without storing the scores.
//
// Tiling: a block takes 16 queries of one head, 4 a warp, and walks the visible keys 32 at a time
// with an online softmax. A lane holds one key's score, and later 4 of 128 value channels. Wider
// values take several blocks, each of which computes the scores again.
#include "core/kernel.hpp"
#include "cuda/attention/padding.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kRowsPerWarp = 4;
constexpr int kRows = kWarps * kRowsPerWarp;
constexpr int kKeys = kWarpSize;
constexpr int kChannelsPerLane = 4;
constexpr int kChannels = kChannelsPerLane * kWarpSize;

/// Rows `first_row` onwards of a sequence, and value channels `first_channel` onwards.
struct Tile {
  std::int64_t b, head, kv_head, first_row, first_channel;
  RowRange queries, keys;
  /// Of the sequence's first query.
  std::int64_t position;
};

template <class Value>
class TileWorker {
 public:
  __device__ TileWorker(const AttentionProblem& problem, const Tile& tile)
      : problem_(problem), tile_(tile) {}

  __device__ void run() {
    const std::int64_t last_row = min(tile_.first_row + kRows, tile_.queries.length) - 1;
    const RowRange visible = problem_.visible_keys(tile_.position + tile_.first_row,
                                                   tile_.position + last_row, tile_.keys.length);
    key_end_ = visible.start + visible.length;
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      tops_[r] = std::numeric_limits<Value>::lowest();  // finite, so that -inf scores need no case
    }

    for (std::int64_t first_key = visible.start; first_key < key_end_; first_key += kKeys) {
      Value weights[kRowsPerWarp] = {};
      multiply_keys(first_key, weights);
#pragma unroll
      for (int r = 0; r < kRowsPerWarp; ++r) {
        weights[r] = weigh(r, score(weights[r], query(r), first_key + lane()));
      }
      multiply_values(first_key, weights);
    }
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      if (query(r) < tile_.queries.length) finish(r);
    }
  }

 private:
  __device__ static int lane() { return static_cast<int>(threadIdx.x); }
  __device__ static int warp() { return static_cast<int>(threadIdx.y); }

  [[nodiscard]] __device__ std::int64_t query(int r) const {
    return tile_.first_row + warp() * kRowsPerWarp + r;
  }

  /// Zero outside the sequence, where memory may hold NaN.
  [[nodiscard]] __device__ Value load_key_row(const Strided<4>& tensor, std::int64_t key,
                                              std::int64_t channel, std::int64_t channels) const {
    if (key >= key_end_ || channel >= channels) return 0;
    const KeySlot slot = problem_.key_slot(tile_.b, tile_.keys, key);
    return load<Value>(tensor, slot.entry, slot.row, tile_.kv_head, channel);
  }

  __device__ void multiply_keys(std::int64_t first_key, Value (&dots)[kRowsPerWarp]) const {
    __shared__ Value q[kRows][kWarpSize];
    __shared__ Value k[kKeys][kWarpSize + 1];
    for (std::int64_t first = 0; first < problem_.head_size; first += kWarpSize) {
      const std::int64_t channel = first + lane();
      for (int r = 0; r < kRowsPerWarp; ++r) {
        const bool inside = query(r) < tile_.queries.length && channel < problem_.head_size;
        const std::int64_t row = tile_.queries.start + query(r);
        q[warp() * kRowsPerWarp + r][lane()] =
            inside ? load<Value>(problem_.q, tile_.b, row, tile_.head, channel) : 0;
      }
#pragma unroll 1
      for (int key = warp(); key < kKeys; key += kWarps) {
        k[key][lane()] = load_key_row(problem_.k, first_key + key, channel, problem_.head_size);
      }
      __syncthreads();
      for (int c = 0; c < kWarpSize; ++c) {
#pragma unroll
        for (int r = 0; r < kRowsPerWarp; ++r) {
          dots[r] += q[warp() * kRowsPerWarp + r][c] * k[lane()][c];
        }
      }
      __syncthreads();
    }
  }

  [[nodiscard]] __device__ Value score(Value dot, std::int64_t i, std::int64_t j) const {
    const std::int64_t ahead = j - (tile_.position + i);
    if (i >= tile_.queries.length || j >= key_end_ || ahead > problem_.window_right ||
        -ahead > problem_.window_left || !keeps(problem_.mask, tile_.b, tile_.head, i, j)) {
      return -kInfinity<Value>;
    }
    Value value = static_cast<Value>(problem_.scale) * dot;
    if (problem_.softcap != 0) {
      const auto cap = static_cast<Value>(problem_.softcap);
      value = cap * tanh(value / cap);
    }
    if (problem_.bias) value += load<Value>(problem_.bias, tile_.b, tile_.head, i, j);
    if (problem_.alibi_slopes) {
      const auto distance = static_cast<Value>(llabs(ahead));
      value -= load<Value>(problem_.alibi_slopes, tile_.b, tile_.head) * distance;
    }
    return value;
  }

  /// Moves row r's running sums to a maximum that covers `top`.
  __device__ void raise_top(int r, Value top) {
    top = fmax(top, tops_[r]);
    const Value correction = exp(tops_[r] - top);
    tops_[r] = top;
    sums_[r] *= correction;
#pragma unroll
    for (int c = 0; c < kChannelsPerLane; ++c) {
      outputs_[r][c] *= correction;
    }
  }

  __device__ Value weigh(int r, Value score) {
    raise_top(r, reduce_lanes(score, Max{}));
    const Value weight = exp(score - tops_[r]);
    sums_[r] += reduce_lanes(weight, Sum{});
    return weight;
  }

  __device__ void multiply_values(std::int64_t first_key, const Value (&weights)[kRowsPerWarp]) {
    __shared__ Value v[kKeys][kChannels];
#pragma unroll 1
    for (int index = warp(); index < kKeys * kChannelsPerLane; index += kWarps) {
      const int key = index / kChannelsPerLane;
      const int channel = index % kChannelsPerLane * kWarpSize + lane();
      v[key][channel] = load_key_row(problem_.v, first_key + key, tile_.first_channel + channel,
                                     problem_.value_size);
    }
    __syncthreads();
    for (int key = 0; key < kKeys; ++key) {
#pragma unroll
      for (int r = 0; r < kRowsPerWarp; ++r) {
        const Value weight = __shfl_sync(kAllLanes, weights[r], key);
#pragma unroll
        for (int c = 0; c < kChannelsPerLane; ++c) {
          outputs_[r][c] += weight * v[key][c * kWarpSize + lane()];
        }
      }
    }
    __syncthreads();
  }

  __device__ void finish(int r) {
    const bool saw_nothing = sums_[r] == 0;
    if (problem_.sinks) {
      const auto sink = load<Value>(problem_.sinks, tile_.head);
      raise_top(r, sink);
      sums_[r] += exp(sink - tops_[r]);
    }
    const std::int64_t row = tile_.queries.start + query(r);
#pragma unroll
    for (int c = 0; c < kChannelsPerLane; ++c) {
      const std::int64_t channel = tile_.first_channel + c * kWarpSize + lane();
      const Value result = saw_nothing ? 0 : outputs_[r][c] / sums_[r];
      if (channel < problem_.value_size)
        store(result, problem_.out, tile_.b, row, tile_.head, channel);
    }
    if (problem_.lse && tile_.first_channel == 0 && lane() == 0) {
      store(tops_[r] + log(sums_[r]), problem_.lse, tile_.b, tile_.head, row);
    }
  }

  const AttentionProblem& problem_;
  const Tile& tile_;
  std::int64_t key_end_ = 0;
  Value tops_[kRowsPerWarp] = {};
  Value sums_[kRowsPerWarp] = {};
  Value outputs_[kRowsPerWarp][kChannelsPerLane] = {};
};

/// Each head of each sequence gets `slots` blocks for each of `parts` channel ranges. They stride
/// over its tiles, so a wrong guess at the lengths costs only time.
template <class Value>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    attend_tiles(const __grid_constant__ AttentionProblem problem, std::int64_t slots,
                 std::int64_t parts) {
  for (std::int64_t index = blockIdx.x; index < problem.batch * problem.heads * parts * slots;
       index += gridDim.x) {
    const std::int64_t head_index = index / slots / parts;
    Tile tile{};
    tile.b = head_index / problem.heads;
    tile.head = head_index % problem.heads;
    tile.kv_head = tile.head / (problem.heads / problem.kv_heads);
    tile.first_channel = index / slots % parts * kChannels;
    tile.queries = problem.queries[tile.b];
    tile.keys = problem.keys[tile.b];
    tile.position = problem.first_position(tile.queries.length, tile.keys.length);
    for (tile.first_row = index % slots * kRows; tile.first_row < tile.queries.length;
         tile.first_row += slots * kRows) {
      TileWorker<Value>(problem, tile).run();
    }
  }
}

void run(const AttentionProblem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  fill_padded_rows(problem, device);
  const auto slots = ceil_div<std::int64_t>(problem.queries.expected_length, kRows);
  const auto parts =
      std::max<std::int64_t>(ceil_div<std::int64_t>(problem.value_size, kChannels), 1);
  const std::int64_t blocks =
      striding_blocks(problem.batch * problem.heads * parts * slots, device);
  launch(problem.q.dtype == DType::f64 ? attend_tiles<double> : attend_tiles<float>,
         {blocks, dim3(kWarpSize, kWarps)}, device, problem, slots, parts);
}

}  // namespace

extern const Kernel<AttentionProblem> kAttentionGeneric{
    .name = "generic", .launch = run, .fallback = true};

}  // namespace kops::cuda
