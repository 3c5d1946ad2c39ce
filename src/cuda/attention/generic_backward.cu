// Attention backward for any strides, alignment, float type, head size and option, without tensor
// cores and without storing the scores.
//
// Tiling: as generic_tiles.cuh says, in three passes that each compute P and dS again. For dq a
// block owns queries and walks keys; for dk and dv it owns keys and walks the queries of their
// heads; for dbias it owns a tile of that and walks the axes that are summed. So one thread sums
// each element in a fixed order, and every run gives the same bits.
//
// The workspace holds each query's delta, which the first pass leaves for the others.
#include "core/kernel.hpp"
#include "cuda/attention/backward_extras.hpp"
#include "cuda/attention/generic_head.cuh"
#include "cuda/attention/huge_lse.cuh"
#include "cuda/digits.hpp"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

using namespace generic;

struct Backward : AttentionBackwardProblem {
  /// Indexed as lse is.
  Strided<3> deltas;
};

/// Of one query.
template <class Value>
struct Statistics {
  Value lse = -kInfinity<Value>;
  Value delta = 0;
};

template <class Value>
__device__ Statistics<Value> load_statistics(const Backward& problem, const Head& head,
                                             std::int64_t i) {
  if (i >= head.queries.length) return {};
  const std::int64_t row = head.queries.start + i;
  return {load<Value>(problem.forward.lse, head.b, head.head, row),
          *problem.deltas.typed_at<Value>(head.b, head.head, row)};
}

/// Of one query and one key.
template <class Value>
struct Gradient {
  /// P, after dropout.
  Value weight = 0;
  /// dS.
  Value of_score = 0;
  /// dS taken back through the softcap.
  Value of_product = 0;
};

/// `qk` and `dout_v` are the pair's two dot products.
template <class Value>
__device__ Gradient<Value> differentiate(const Head& head, std::int64_t i, std::int64_t j, Value qk,
                                         Value dout_v, Statistics<Value> query) {
  const Score<Value> score = head.score(qk, i, j);
  if (score.value == -kInfinity<Value> || query.lse == -kInfinity<Value>) return {};
  Value exponent = score.value - query.lse;
  if constexpr (std::is_same_v<Value, float>) {
    exponent = settle_exponent(exponent, query.lse);  // another kernel may have rounded the lse
  }
  const Value weight = exp(exponent);
  const auto survives = head.dropout_factor<Value>(i, j);
  const Value of_score = weight * (survives * dout_v - query.delta);
  return {weight * survives, of_score, of_score * score.slope};
}

/// For the warp's queries against the lane's key.
template <class Value>
__device__ PerRow<Gradient<Value>> query_gradients(const Backward& problem, const Head& head,
                                                   std::int64_t first_query, std::int64_t first_key,
                                                   const PerRow<Statistics<Value>>& statistics) {
  const auto qk = dot_rows<Value>(head.q(first_query), head.k(first_key));
  const auto dout_v = dot_rows<Value>(head.results(problem.dout, first_query), head.v(first_key));
  PerRow<Gradient<Value>> gradients;
#pragma unroll
  for (int r = 0; r < kRowsPerWarp; ++r) {
    gradients[r] = differentiate(head, first_query + owned_row(r), first_key + lane(), qk[r],
                                 dout_v[r], statistics[r]);
  }
  return gradients;
}

/// Finds the deltas on the diagonal of a tile of dout . out. They are then summed just as dout . v
/// is, and the two cancel exactly when one key has all the weight.
template <class Value>
__device__ PerRow<Statistics<Value>> find_statistics(const Backward& problem, const Head& head,
                                                     const Tile& tile) {
  const auto dots = dot_rows<Value>(head.results(problem.dout, tile.first_row),
                                    head.results(problem.forward.out, tile.first_row));
  PerRow<Statistics<Value>> statistics;
#pragma unroll
  for (int r = 0; r < kRowsPerWarp; ++r) {
    Value delta = __shfl_sync(kAllLanes, dots[r], owned_row(r));
    const std::int64_t i = tile.first_row + owned_row(r);
    if (i >= head.queries.length) continue;
    const std::int64_t row = head.queries.start + i;
    if (problem.dlse) delta -= load<Value>(problem.dlse, tile.b, tile.head, row);
    statistics[r] = {load<Value>(problem.forward.lse, tile.b, tile.head, row), delta};
    if (tile.first_channel == 0 && lane() == 0) {
      *problem.deltas.typed_at<Value>(tile.b, tile.head, row) = delta;
    }
  }
  return statistics;
}

template <class Value>
__device__ void write_sums(const Rows& rows, const Tile& tile, const PerRow<Channels<Value>>& sums,
                           double factor) {
#pragma unroll
  for (int r = 0; r < kRowsPerWarp; ++r) {
    rows.write(r, tile.first_channel, sums[r], static_cast<Value>(factor));
  }
}

template <class Value>
__global__ void __launch_bounds__(kThreads)
    query_pass(const __grid_constant__ Backward problem, const __grid_constant__ Tiling tiling) {
  const AttentionProblem& forward = problem.forward;
  tiling.for_each_tile([&](const Tile& tile) {
    Head head(forward, tile.b, tile.head);
    const auto statistics = find_statistics<Value>(problem, head, tile);
    PerRow<Channels<Value>> dq{};
    for (std::int64_t first_key = head.keep_visible_keys(tile.first_row);
         first_key < head.keys.length; first_key += kWalkedRows) {
      if (!head.has_blocks({tile.first_row, kOwnedRows}, {first_key, kWalkedRows})) continue;
      const auto gradients = query_gradients(problem, head, tile.first_row, first_key, statistics);
      PerRow<Value> of_products;
#pragma unroll
      for (int r = 0; r < kRowsPerWarp; ++r) {
        of_products[r] = gradients[r].of_product;
      }
      add_weighted_rows(dq, of_products, head.k(first_key), tile.first_channel);
    }
    write_sums({problem.dq, tile.b, tile.head, head.queries, tile.first_row, forward.head_size},
               tile, dq, forward.scale);
  });
}

/// Adds what one head's queries give to the block's keys.
template <class Value>
__device__ void add_key_gradients(const Backward& problem, const Head& head, const Tile& tile,
                                  PerRow<Channels<Value>>& dk, PerRow<Channels<Value>>& dv) {
  // The query that sits at the position of the block's first key.
  const std::int64_t level = tile.first_row - head.position;
  const std::int64_t begin = max(level - problem.forward.window_right, std::int64_t{0});
  const std::int64_t end =
      min(level + kOwnedRows + problem.forward.window_left, head.queries.length);
  for (std::int64_t first_query = begin; first_query < end; first_query += kWalkedRows) {
    if (!head.has_blocks({first_query, kWalkedRows}, {tile.first_row, kOwnedRows})) continue;
    const Rows q = head.q(first_query);
    const Rows dout = head.results(problem.dout, first_query);
    const auto qk = dot_rows<Value>(head.k(tile.first_row), q);
    const auto dout_v = dot_rows<Value>(head.v(tile.first_row), dout);
    const std::int64_t i = first_query + lane();
    const auto statistics = load_statistics<Value>(problem, head, i);
    PerRow<Value> weights, of_products;
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      const Gradient<Value> gradient =
          differentiate(head, i, tile.first_row + owned_row(r), qk[r], dout_v[r], statistics);
      weights[r] = gradient.weight;
      of_products[r] = gradient.of_product;
    }
    add_weighted_rows(dk, of_products, q, tile.first_channel);
    add_weighted_rows(dv, weights, dout, tile.first_channel);
  }
}

template <class Value>
__global__ void __launch_bounds__(kThreads)
    key_pass(const __grid_constant__ Backward problem, const __grid_constant__ Tiling tiling) {
  const AttentionProblem& forward = problem.forward;
  const std::int64_t group = forward.heads / forward.kv_heads;
  tiling.for_each_tile([&](const Tile& tile) {
    PerRow<Channels<Value>> dk{}, dv{};
    for (std::int64_t member = 0; member < group; ++member) {
      add_key_gradients(problem, Head(forward, tile.b, tile.head * group + member), tile, dk, dv);
    }
    const RowRange keys = forward.keys[tile.b];
    write_sums({problem.dk, tile.b, tile.head, keys, tile.first_row, forward.head_size}, tile, dk,
               forward.scale);
    write_sums({problem.dv, tile.b, tile.head, keys, tile.first_row, forward.value_size}, tile, dv,
               1);
  });
}

/// One tile of dbias: 16 queries by 32 keys, where those axes are not summed.
template <class Value>
class BiasTile {
 public:
  __device__ BiasTile(const Backward& problem, std::int64_t index) : problem_(problem) {
    first_key_ = take_digit(index, ceil_div<std::int64_t>(extent(kKey), kWalkedRows)) * kWalkedRows;
    first_query_ =
        take_digit(index, ceil_div<std::int64_t>(extent(kQuery), kOwnedRows)) * kOwnedRows;
    head_ = take_digit(index, extent(kHead));
    b_ = index;
  }

  __device__ void run() {
    const AttentionProblem& forward = problem_.forward;
    for (std::int64_t b = b_; b < (summed(kSequence) ? forward.batch : b_ + 1); ++b) {
      for (std::int64_t h = head_; h < (summed(kHead) ? forward.heads : head_ + 1); ++h) {
        const Head head(forward, b, h);
        const std::int64_t end =
            summed(kQuery) ? head.queries.length : min(first_query_ + 1, head.queries.length);
        for (std::int64_t first_query = first_query_; first_query < end;
             first_query += kOwnedRows) {
          add_queries(head, first_query);
        }
      }
    }
    write();
  }

 private:
  static constexpr int kSequence = 0, kHead = 1, kQuery = 2, kKey = 3;

  [[nodiscard]] __device__ std::int64_t extent(int axis) const {
    return problem_.dbias_extents[axis];
  }
  [[nodiscard]] __device__ bool summed(int axis) const { return extent(axis) == 1; }

  __device__ void add_queries(const Head& head, std::int64_t first_query) {
    const RowRange visible = head.visible_keys(first_query);
    std::int64_t begin = visible.start;
    std::int64_t end = visible.start + visible.length;
    if (!summed(kKey)) {
      if (end <= first_key_ || begin >= first_key_ + kWalkedRows) return;
      begin = first_key_;
      end = first_key_ + kWalkedRows;
    }
    PerRow<Statistics<Value>> statistics;
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      statistics[r] = load_statistics<Value>(problem_, head, first_query + owned_row(r));
    }
    for (std::int64_t first_key = begin; first_key < end; first_key += kWalkedRows) {
      if (!head.has_blocks({first_query, kOwnedRows}, {first_key, kWalkedRows})) continue;
      const auto gradients = query_gradients(problem_, head, first_query, first_key, statistics);
#pragma unroll
      for (int r = 0; r < kRowsPerWarp; ++r) {
        sums_[r] += gradients[r].of_score;
      }
    }
  }

  /// Gives every row the sum of all the block's rows.
  __device__ void add_up_rows() {
    __shared__ double of_row[kOwnedRows][kWarpSize];
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      of_row[owned_row(r)][lane()] = sums_[r];
    }
    __syncthreads();
    double total = 0;
    for (const auto& row : of_row) {
      total += row[lane()];
    }
    __syncthreads();
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      sums_[r] = total;
    }
  }

  __device__ void write() {
    if (summed(kQuery)) add_up_rows();
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      const double sum = summed(kKey) ? reduce_lanes(sums_[r], Sum{}) : sums_[r];
      const std::int64_t i = first_query_ + owned_row(r);
      const std::int64_t j = first_key_ + lane();
      if (i < extent(kQuery) && j < extent(kKey)) store(sum, problem_.dbias, b_, head_, i, j);
    }
  }

  const Backward& problem_;
  std::int64_t b_, head_, first_query_, first_key_;
  /// In double, since one element may sum every score.
  PerRow<double> sums_{};
};

template <class Value>
__global__ void __launch_bounds__(kThreads)
    bias_pass(const __grid_constant__ Backward problem, std::int64_t tiles) {
  for (std::int64_t index = blockIdx.x; index < tiles; index += gridDim.x) {
    BiasTile<Value>(problem, index).run();
  }
}

template <class Value>
void run_passes(const Backward& problem, const Device& device) {
  const AttentionProblem& forward = problem.forward;
  const Tiling queries(forward.queries, forward.batch, forward.heads, forward.head_size);
  launch_tiles(query_pass<Value>, queries.blocks(), device, problem, queries);

  const Tiling keys(forward.keys, forward.batch, forward.kv_heads,
                    std::max(forward.head_size, forward.value_size));
  launch_tiles(key_pass<Value>, keys.blocks(), device, problem, keys);

  if (!problem.dbias) return;
  const auto [sequences, heads, rows, columns] = problem.dbias_extents;
  const std::int64_t tiles = sequences * heads * ceil_div<std::int64_t>(rows, kOwnedRows) *
                             ceil_div<std::int64_t>(columns, kWalkedRows);
  launch_tiles(bias_pass<Value>, tiles, device, problem, tiles);
}

std::vector<Config> configs(const AttentionBackwardProblem& problem, const Device& /*device*/) {
  const AttentionProblem& forward = problem.forward;
  const std::int64_t entries = forward.queries.packed ? 1 : forward.batch;
  const std::size_t deltas = entries * forward.heads * forward.queries.rows;
  return {Config{.workspace_size = deltas * size_of(forward.lse.dtype)}};
}

void run(const AttentionBackwardProblem& problem, const Config& /*config*/, std::byte* workspace,
         const Device& device) {
  const AttentionProblem& forward = problem.forward;
  const std::int64_t rows = forward.queries.rows;
  const std::int64_t entry_stride = forward.queries.packed ? 0 : forward.heads * rows;
  const Backward backward{problem, {workspace, forward.lse.dtype, {entry_stride, rows, 1}, true}};
  write_sink_and_padding_gradients(problem, device);
  if (forward.q.dtype == DType::f64) {
    run_passes<double>(backward, device);
  } else {
    run_passes<float>(backward, device);
  }
}

}  // namespace

extern const Kernel<AttentionBackwardProblem> kAttentionBackwardGeneric{
    .name = "generic", .configs = configs, .launch = run, .fallback = true};

}  // namespace kops::cuda
