// dbias with mma.sync: dS, recomputed from the inputs and summed over the bias's broadcast axes.
//
// Shapes: f16 or bf16, head sizes that are multiples of 8; dbias of any type, strides and
// alignment.
//
// Tiling: a block owns 64 x 64 of dbias, a warp 16 of those queries, and loops over whatever is
// summed into them. So it needs no workspace or atomics, and the order is fixed. Channels come 64
// at a time, and other blocks of the SM hide the wait for them. Tiles in which a layout has no
// block are skipped.
//
// Limits: a bias that is broadcast on most axes leaves few blocks.
#include "cuda/attention/backward_extras.hpp"
#include "cuda/attention/backward_rows.hpp"
#include "cuda/attention/huge_lse.cuh"
#include "cuda/attention/sm80_backward_visibility.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/reduce.cuh"
#include "cuda/tile/copy_rows.cuh"
#include "cuda/tile/warp_products.cuh"

namespace kops::cuda {
namespace sm80_backward {
namespace {

constexpr int kSide = 64;
constexpr int kDepth = 64;
constexpr int kThreads = kSide / kWarpRows * kWarpSize;

enum Axis : std::uint8_t { kSequence, kHead, kQuery, kKey };

/// Along each Axis.
using Indices = std::array<std::int64_t, 4>;

KOPS_HOST_DEVICE std::int64_t tiles_along(const Indices& extents, Axis axis) {
  return ceil_div<std::int64_t>(extents[axis], axis < kQuery ? 1 : kSide);
}

/// Which squares of 16 x 16 scores a layout keeps, around one tile.
class KeptSquares {
 public:
  /// The tile starts at `query`, a multiple of 16, and at any `key`. The whole warp must call it.
  __device__ KeptSquares(const BlockGrid& layout, const Visibility& visible, int head, int query,
                         int key) {
    if (!layout) return;
    const int i = query + lane_index() / kRowBits * kWarpRows;
    const int j = (key / kWarpRows + lane_index() % kRowBits) * kWarpRows;
    const bool inside = i < visible.q_length && j < min(key + kSide, visible.k_length);
    bits_ = __ballot_sync(kAllLanes, inside && layout.keeps(head, i, j));
  }

  [[nodiscard]] __device__ bool none() const { return bits_ == 0; }

  /// Zeroes the rest. `tile` is the share of warp `warp`.
  __device__ __forceinline__ void hide(Accumulator<kSide>& values, const ScoreTile<false>& tile,
                                       int warp) const {
    if (bits_ == kAllLanes) return;
    const unsigned row = bits_ >> (warp * kRowBits);
    tile.for_each(values, [&](float& value, int, int j) {
      if ((row >> (j / kWarpRows - tile.key / kWarpRows) & 1) == 0) value = 0;
    });
  }

 private:
  static constexpr int kRowBits = kWarpSize / (kSide / kWarpRows);

  unsigned bits_ = kAllLanes;
};

template <class T>
union BiasShared {
  struct {
    SharedTile<T, kSide, kDepth> q, k, v, out, dout;
  } pieces;
  /// Padded against bank conflicts.
  float sums[kSide][kSide + 1];
};

template <class T>
class BiasTile {
 public:
  /// `corner` is the first element of dbias that the block owns.
  __device__ BiasTile(BiasShared<T>& shared, const AttentionBackwardProblem& problem, Window window,
                      const Indices& corner)
      : shared_(shared), problem_(problem), window_(window), corner_(corner) {}

  __device__ __forceinline__ void run() {
    const AttentionProblem& forward = problem_.forward;
    clear(sums_);
    const Interval sequences = sources(kSequence, {0, static_cast<int>(forward.batch)}, 1);
    const Interval heads = sources(kHead, {0, static_cast<int>(forward.heads)}, 1);
    for (int sequence = sequences.begin; sequence < sequences.end; ++sequence) {
      for (int head = heads.begin; head < heads.end; ++head) {
        add_head(sequence, head);
      }
    }
    write();
  }

 private:
  /// A tile of one head's scores. `query_row` and `key_row` count from the entry's start.
  struct Place {
    int sequence, head;
    int query, key;
    int query_row, key_row;
  };

  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static int warp_row() { return thread() / kWarpSize * kWarpRows; }

  [[nodiscard]] __device__ bool summed(Axis axis) const {
    return problem_.dbias_extents[axis] == 1;
  }

  /// Where, along `axis`, the pieces of `size` start that reach into `live` and add to this block.
  [[nodiscard]] __device__ Interval sources(Axis axis, Interval live, int size) const {
    if (live.size() <= 0) return {};
    if (summed(axis)) return live;
    if (corner_[axis] >= live.end || corner_[axis] + size <= live.begin) return {};
    const auto own = static_cast<int>(corner_[axis]);
    return {own, own + 1};
  }

  __device__ __forceinline__ void add_head(int sequence, int head) {
    const RowRange query_rows = problem_.forward.queries[sequence];
    const RowRange key_rows = problem_.forward.keys[sequence];
    const Visibility visible(problem_.forward, window_, query_rows, key_rows);
    const Interval queries = sources(kQuery, {0, visible.q_length}, kSide);
    for (int query = queries.begin; query < queries.end; query += kSide) {
      const Interval keys = sources(kKey, visible.keys_seen_by({query, query + kSide}), kSide);
      for (int key = keys.begin; key < keys.end; key += kSide) {
        add_tile({sequence, head, query, key, static_cast<int>(query_rows.start) + query,
                  static_cast<int>(key_rows.start) + key},
                 visible);
      }
    }
  }

  __device__ __forceinline__ void load_pieces(const Place& place, const Visibility& visible,
                                              int channel) const {
    const AttentionProblem& forward = problem_.forward;
    // Anchored, or twenty addresses would be kept in registers between tiles.
    const int own_thread = ptx::anchored(thread()) & (kThreads - 1);
    const auto start = [&](auto& tile, const Strided<4>& tensor, bool of_keys, std::int64_t size) {
      const int group_heads = static_cast<int>(forward.heads) / static_cast<int>(forward.kv_heads);
      const T* origin =
          tensor.typed_at<T>(place.sequence, of_keys ? place.key_row : place.query_row,
                             of_keys ? place.head / group_heads : place.head);
      const int rows = of_keys ? visible.k_length - place.key : visible.q_length - place.query;
      start_copying_rows<kThreads>(
          tile, own_thread, rows, static_cast<int>(size) - channel,
          [&](int row) { return origin + row * tensor.stride[1] + channel; });
    };
    __syncthreads();  // the last pieces, or the last sums, may still be in use
    start(shared_.pieces.q, forward.q, false, forward.head_size);
    start(shared_.pieces.k, forward.k, true, forward.head_size);
    start(shared_.pieces.v, forward.v, true, forward.value_size);
    start(shared_.pieces.out, forward.out, false, forward.value_size);
    start(shared_.pieces.dout, problem_.dout, false, forward.value_size);
    ptx::commit_copies();
    ptx::wait_for_copies<0>();
    __syncthreads();
  }

  __device__ __forceinline__ void add_tile(const Place& place, const Visibility& visible) {
    const AttentionProblem& forward = problem_.forward;
    const KeptSquares kept(forward.layout, visible, place.head, place.query, place.key);
    if (kept.none()) return;
    Accumulator<kSide> scores[1], dp[1];
    Accumulator<kWarpRows> dout_by_out[1];
    clear(scores);
    clear(dp);
    clear(dout_by_out);
    auto& pieces = shared_.pieces;
    const auto channels = static_cast<int>(max(forward.head_size, forward.value_size));
    for (int channel = 0; channel < channels; channel += kDepth) {
      load_pieces(place, visible, channel);
      multiply_rows(scores, pieces.q, warp_row(), pieces.k, 0);
      multiply_rows(dp, pieces.dout, warp_row(), pieces.v, 0);
      multiply_rows(dout_by_out, pieces.dout, warp_row(), pieces.out, warp_row());
    }

    float lse[2], delta[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = warp_row() + row_in_warp(half);
      lse[half] = -kInfinity<float>;
      delta[half] = diagonal(dout_by_out[0], half);
      if (place.query + row >= visible.q_length) continue;
      const auto read = [&](const Strided<3>& array) {
        return *array.typed_at<float>(place.sequence, place.head, place.query_row + row);
      };
      lse[half] = read(forward.lse);
      if (problem_.dlse) delta[half] -= read(problem_.dlse);
    }

    const ScoreTerms<T> terms{forward, place.sequence, place.head, visible.q_length,
                              visible.k_length};
    const ScoreTile<false> tile{ptx::anchored(place.query) + warp_row(), ptx::anchored(place.key)};
    terms.scale_and_cap(scores[0]);
    terms.add_terms(scores[0], tile);
    terms.drop(dp[0], tile, static_cast<float>(forward.dropout.survivor_scale));
    Accumulator<kSide>& ds = dp[0];
#pragma unroll
    for (int i = 0; i < kSide / 2; ++i) {
      const int half = i / 2 % 2;
      const float exponent = (scores[0].values[i] - lse[half]) * ptx::kLog2E;
      const float p = ptx::exp2(settle_exponent(exponent, lse[half] * ptx::kLog2E));
      ds.values[i] = lse[half] == -kInfinity<float> ? 0 : p * (dp[0].values[i] - delta[half]);
    }
    if (!visible.shows_all({tile.query, tile.query + kWarpRows}, {tile.key, tile.key + kSide})) {
      visible.hide(ds, tile);
    }
    kept.hide(ds, tile, thread() / kWarpSize);
#pragma unroll
    for (int i = 0; i < kSide / 2; ++i) {
      sums_.values[i] += ds.values[i];
    }
  }

  /// The diagonal's element in this thread's row `half`.
  __device__ __forceinline__ static float diagonal(Accumulator<kWarpRows>& square, int half) {
    float own = 0;
    square.for_each([&](float& value, int value_half, int column) {
      if (value_half == half && column + lane_column() == row_in_warp(half)) own = value;
    });
    return reduce_lanes(own, Sum{}, kQuadLanes);
  }

  /// Leaves the sum of each row, or of each column, in its first element.
  __device__ __forceinline__ void fold(Axis axis) const {
    if (thread() < kSide) {
      const auto element = [&](int index) -> float& {
        return axis == kKey ? shared_.sums[thread()][index] : shared_.sums[index][thread()];
      };
      float total = 0;
#pragma unroll 8
      for (int index = 0; index < kSide; ++index) {
        total += element(index);
      }
      element(0) = total;
    }
    __syncthreads();
  }

  __device__ __forceinline__ void write() {
    __syncthreads();
    sums_.for_each([&](float& value, int half, int column) {
      shared_.sums[warp_row() + row_in_warp(half)][lane_column() + column] = value;
    });
    __syncthreads();
    if (summed(kKey)) fold(kKey);
    if (summed(kQuery)) fold(kQuery);

    const Indices& extents = problem_.dbias_extents;
    const int column = thread() % kSide;
    if (corner_[kKey] + column >= extents[kKey]) return;
    const auto rows = static_cast<int>(min(extents[kQuery] - corner_[kQuery], std::int64_t{kSide}));
    for (int row = thread() / kSide; row < rows; row += kThreads / kSide) {
      store(shared_.sums[row][column], problem_.dbias, corner_[kSequence], corner_[kHead],
            corner_[kQuery] + row, corner_[kKey] + column);
    }
  }

  BiasShared<T>& shared_;
  const AttentionBackwardProblem& problem_;
  Window window_;
  Indices corner_;
  Accumulator<kSide> sums_;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_score_gradients(const __grid_constant__ AttentionBackwardProblem problem, Window window,
                        std::int64_t tiles) {
  __shared__ BiasShared<T> shared;
  for (std::int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    Indices corner;
    std::int64_t rest = tile;
#pragma unroll
    for (int axis = kKey; axis >= kSequence; --axis) {
      const std::int64_t count = tiles_along(problem.dbias_extents, static_cast<Axis>(axis));
      corner[axis] = rest % count * (axis < kQuery ? 1 : kSide);
      rest /= count;
    }
    BiasTile<T>(shared, problem, window, corner).run();
  }
}

void run(const AttentionBackwardProblem& problem, const Device& device) {
  std::int64_t tiles = 1;
  for (const Axis axis : {kSequence, kHead, kQuery, kKey}) {
    tiles *= tiles_along(problem.dbias_extents, axis);
  }
  if (tiles == 0) return;
  const bool f16 = problem.forward.q.dtype == DType::f16;
  launch(f16 ? sum_score_gradients<__half> : sum_score_gradients<__nv_bfloat16>,
         {.blocks = std::min(tiles, kMaxBlocks), .threads = dim3(kThreads)}, device, problem,
         window_of(problem.forward), tiles);
}

}  // namespace
}  // namespace sm80_backward

void write_bias_gradient(const AttentionBackwardProblem& problem, const Device& device) {
  if (problem.dbias) sm80_backward::run(problem, device);
}

}  // namespace kops::cuda
