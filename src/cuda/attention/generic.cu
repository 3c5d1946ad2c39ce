// Attention forward for any strides, alignment, float type, head size and option, without tensor
// cores and without storing the scores.
//
// Tiling: as generic_tiles.cuh says. A block owns queries of one head, and walks the visible keys
// with an online softmax. It skips the tiles in which a layout has no block.
#include "core/kernel.hpp"
#include "cuda/attention/generic_head.cuh"
#include "cuda/attention/padding.hpp"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

using namespace generic;

template <class Value>
class TileWorker {
 public:
  __device__ TileWorker(const AttentionProblem& problem, const Tile& tile)
      : problem_(problem), tile_(tile), head_(problem, tile.b, tile.head) {}

  __device__ void run() {
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      tops_[r] = std::numeric_limits<Value>::lowest();  // finite, so that -inf scores need no case
    }
    for (std::int64_t first_key = head_.keep_visible_keys(tile_.first_row);
         first_key < head_.keys.length; first_key += kWalkedRows) {
      if (!head_.has_blocks({tile_.first_row, kOwnedRows}, {first_key, kWalkedRows})) continue;
      const std::int64_t j = first_key + lane();
      PerRow<Value> weights = dot_rows<Value>(head_.q(tile_.first_row), head_.k(first_key));
#pragma unroll
      for (int r = 0; r < kRowsPerWarp; ++r) {
        weights[r] = weigh(r, head_.score(weights[r], query(r), j).value) *
                     head_.dropout_factor<Value>(query(r), j);
      }
      add_weighted_rows(outputs_, weights, head_.v(first_key), tile_.first_channel);
    }
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      if (query(r) < head_.queries.length) finish(r);
    }
  }

 private:
  [[nodiscard]] __device__ std::int64_t query(int r) const {
    return tile_.first_row + owned_row(r);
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

  __device__ void finish(int r) {
    const bool saw_nothing = sums_[r] == 0;
    if (problem_.sinks) {
      const auto sink = load<Value>(problem_.sinks, tile_.head);
      raise_top(r, sink);
      sums_[r] += exp(sink - tops_[r]);
    }
#pragma unroll
    for (int c = 0; c < kChannelsPerLane; ++c) {
      outputs_[r][c] = saw_nothing ? 0 : outputs_[r][c] / sums_[r];
    }
    head_.results(problem_.out, tile_.first_row).write(r, tile_.first_channel, outputs_[r]);
    if (problem_.lse && tile_.first_channel == 0 && lane() == 0) {
      store(tops_[r] + log(sums_[r]), problem_.lse, tile_.b, tile_.head,
            head_.queries.start + query(r));
    }
  }

  const AttentionProblem& problem_;
  const Tile& tile_;
  Head head_;
  PerRow<Value> tops_{}, sums_{};
  PerRow<Channels<Value>> outputs_{};
};

template <class Value>
__global__ void __launch_bounds__(kThreads)
    attend_tiles(const __grid_constant__ AttentionProblem problem,
                 const __grid_constant__ Tiling tiling) {
  tiling.for_each_tile([&](const Tile& tile) { TileWorker<Value>(problem, tile).run(); });
}

void run(const AttentionProblem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  fill_padded_rows(problem, device);
  const Tiling tiling(problem.queries, problem.batch, problem.heads, problem.value_size);
  launch_tiles(problem.q.dtype == DType::f64 ? attend_tiles<double> : attend_tiles<float>,
               tiling.blocks(), device, problem, tiling);
}

}  // namespace

extern const Kernel<AttentionProblem> kAttentionGeneric{
    .name = "generic", .launch = run, .fallback = true};

}  // namespace kops::cuda
