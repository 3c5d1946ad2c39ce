// The work of one block of the mma.sync backward kernel: a tile of keys, against every query that
// sees it. Keys are the rows of S, P, dP and dS here. For each tile of queries of each head:
//   S = K Q', dP = V dO'   ->   P, dS   ->   dV += P dO, dK += dS Q   ->   dQ += dS' K
#pragma once

#include <bit>

#include "cuda/attention/huge_lse.cuh"
#include "cuda/attention/row_chunks.cuh"
#include "cuda/attention/sm80_backward_plan.hpp"
#include "cuda/attention/sm80_backward_stores.cuh"
#include "cuda/attention/sm80_backward_visibility.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/tile/copy_rows.cuh"

namespace kops::cuda::sm80_backward {

template <class T, Tiling kTiling>
class KeyBlock {
 public:
  __device__ KeyBlock(Shared<T, kTiling>& shared, const Arguments& args, int sequence, int kv_head,
                      int key_tile)
      : KeyBlock(shared, args, sequence, kv_head, key_tile, args.problem.forward.queries[sequence],
                 args.problem.forward.keys[sequence]) {}

  __device__ __forceinline__ void run() {
    clear(dk_);
    clear(dv_);
    if (queries().size() > 0) sweep();
    write_key_gradients();
  }

 private:
  static constexpr int kThreads = kTiling.threads();
  static_assert(std::has_single_bit(unsigned{kThreads}));
  static constexpr int kKeys = kTiling.keys;
  static constexpr int kQueries = kTiling.queries;
  static constexpr int kChannels = kTiling.channels;
  static constexpr bool kAlone = kTiling.sharers == 1;

  // A warp's part of S and dP, which it takes in rounds to spare registers, and of dK and dV.
  static constexpr int kKeyTiles = kTiling.warp_keys / kWarpRows;
  static constexpr int kWarpQueries = kQueries / kTiling.sharers;
  static constexpr int kRoundQueries = std::min(kWarpQueries, 32);
  static constexpr int kWarpChannels = kChannels / kTiling.sharers;
  static_assert(kRoundQueries % 16 == 0 && kWarpChannels % 16 == 0);

  // A warp's part of dQ: 32 rows, where that leaves it whole steps of 16 channels.
  static constexpr int kDqTiles = kChannels % (16 * kTiling.warps() * 32 / kQueries) == 0 ? 2 : 1;
  static constexpr int kDqSharers = kTiling.warps() * kDqTiles * kWarpRows / kQueries;
  static constexpr int kDqChannels = kChannels / kDqSharers;
  static_assert(kDqChannels % 16 == 0 && kDqSharers <= kRowTurns);

  using Scores = Accumulator<kRoundQueries>[kKeyTiles];

  /// A tile of queries of one head.
  struct Visit {
    int first_query, head;
  };

  __device__ KeyBlock(Shared<T, kTiling>& shared, const Arguments& args, int sequence, int kv_head,
                      int key_tile, RowRange queries, RowRange keys)
      : shared_(shared),
        args_(args),
        visible_(args.problem.forward, args.window, queries, keys),
        sequence_(sequence),
        kv_head_(kv_head),
        first_key_(key_tile * kKeys),
        query_start_(static_cast<int>(queries.start)) {}

  /// Values are anchored where what follows from them would spill if kept between visits.
  __device__ static int anchored_thread() {
    return ptx::anchored(static_cast<int>(threadIdx.x)) & (kThreads - 1);
  }

  __device__ static int warp() { return anchored_thread() / kWarpSize; }
  __device__ static int warp_key() { return warp() / kTiling.sharers * kTiling.warp_keys; }
  __device__ static int sharer() { return warp() % kTiling.sharers; }
  __device__ static int first_channel_step() { return sharer() * (kWarpChannels / 16); }

  [[nodiscard]] __device__ const AttentionProblem& forward() const { return args_.problem.forward; }
  [[nodiscard]] __device__ auto& shared_ds() const { return shared_.exchanged[0]; }
  [[nodiscard]] __device__ auto& shared_p() const { return shared_.exchanged[1]; }

  /// From the entry's start. Read again, since no register is left to hold it through the sweep.
  [[nodiscard]] __device__ int first_key_row() const {
    return static_cast<int>(forward().keys[ptx::anchored(sequence_)].start) + first_key_;
  }

  /// Those that see any of the block's keys.
  [[nodiscard]] __device__ Interval queries() const {
    const int first = ptx::anchored(first_key_);
    return visible_.queries_seeing({first, first + kKeys});
  }

  [[nodiscard]] __device__ std::int64_t row_index(int head, int query) const {
    return args_.rows.dq.index(ptx::anchored(sequence_), head, query_start_ + query);
  }

  /// From the last queries back, and over the heads within each tile. Under a causal mask all the
  /// blocks of a head then keep in step, so they share L2 and seldom wait for a turn.
  [[nodiscard]] __device__ Visit after(Visit visit) const {
    const int first_head = ptx::anchored(kv_head_) * args_.group_heads;
    if (visit.head + 1 < first_head + args_.group_heads) return {visit.first_query, visit.head + 1};
    return {visit.first_query - kQueries, first_head};
  }

  __device__ __forceinline__ void sweep() {
    Visit visit{(queries().end - 1) / kQueries * kQueries, kv_head_ * args_.group_heads};
    start_loading_keys();
    start_loading_queries(visit, 0);

    const bool two_stages = args_.stages == 2;
    const auto wanted = [&](Visit some) { return some.first_query + kQueries > queries().begin; };
    const auto start_loading_next = [&](int stage) {
      const Visit next = after(visit);
      if (wanted(next)) start_loading_queries(next, stage);
    };
    for (int stage = 0; wanted(visit); visit = after(visit), stage ^= args_.stages - 1) {
      ptx::wait_for_copies<0>();
      const int thread = anchored_thread();
      if (thread < kQueries)
        lower_if_huge(shared_.statistics[stage][thread].lse_log2);  // its own copy
      __syncthreads();  // this visit's rows are in, and every warp has finished the last
      if (two_stages) start_loading_next(stage ^ 1);
#pragma unroll 1
      for (int round = 0; round < kWarpQueries; round += kRoundQueries) {
        differentiate(visit, stage, sharer() * kWarpQueries + round);
      }
      __syncthreads();
      if constexpr (!kAlone) {
        add_exchanged(dv_, shared_p(), shared_.stages[stage].dout);
        add_exchanged(dk_, shared_ds(), shared_.stages[stage].q);
        if (!two_stages) __syncthreads();
      }
      // dQ needs neither Q nor dO, so it hides the refill of a single stage.
      if (!two_stages) start_loading_next(0);
      add_query_gradients(visit);
    }
  }

  template <class Tile>
  __device__ __forceinline__ void start_loading(Tile& tile, int thread, const Strided<4>& tensor,
                                                int first_row, int head, int rows,
                                                std::int64_t channels) const {
    const T* origin = tensor.typed_at<T>(ptx::anchored(sequence_), first_row, head);
    start_copying_rows<kThreads>(tile, thread, rows, static_cast<int>(channels),
                                 [&](int row) { return origin + row * tensor.stride[1]; });
  }

  __device__ __forceinline__ void start_loading_keys() const {
    const int first = first_key_row();
    const int rows = visible_.k_length - first_key_;
    const int thread = anchored_thread();
    start_loading(shared_.k, thread, forward().k, first, kv_head_, rows, forward().head_size);
    start_loading(shared_.v, thread, forward().v, first, kv_head_, rows, forward().value_size);
  }

  __device__ __forceinline__ void start_loading_queries(Visit visit, int stage) const {
    const int first = query_start_ + visit.first_query;
    const int rows = visible_.q_length - visit.first_query;
    auto& tiles = shared_.stages[stage];
    const int thread = anchored_thread();
    start_loading(tiles.q, thread, forward().q, first, visit.head, rows, forward().head_size);
    start_loading(tiles.dout, thread, args_.problem.dout, first, visit.head, rows,
                  forward().value_size);
    if (thread < kQueries) {
      ptx::copy_async_word(
          &shared_.statistics[stage][thread],
          args_.rows.statistics + row_index(visit.head, visit.first_query + thread), thread < rows);
    }
    ptx::commit_copies();
  }

  /// P and dS for this warp's keys, and one round of queries from row `row` of the stage.
  __device__ __forceinline__ void differentiate(Visit visit, int stage, int row) {
    auto& tiles = shared_.stages[stage];
    Scores p, ds;
    clear(p);
    clear(ds);
    multiply_rows(p, shared_.k, warp_key(), tiles.q, row);
    multiply_rows(ds, shared_.v, warp_key(), tiles.dout, row);
    weigh(p, ds, visit.head, {visit.first_query + row, first_key_ + warp_key()},
          &shared_.statistics[stage][row + lane_column()]);

    store_rounded(shared_ds(), warp_key(), row / 16, ds);
    if constexpr (kAlone) {
      add_own(dv_, p, tiles.dout, row);
      add_own(dk_, ds, tiles.q, row);
    } else {
      store_rounded(shared_p(), warp_key(), row / 16, p);
    }
  }

  /// Turns q.k into P after dropout's mask, and dout.v into the gradient of scale * q.k.
  /// `statistics` starts at this thread's first column.
  __device__ __forceinline__ void weigh(Scores& p, Scores& ds, int head, ScoreTile<true> corner,
                                        const RowStatistics* statistics) const {
    const ScoreTerms<T> terms{forward(), sequence_, head, visible_.q_length, visible_.k_length};
    const auto place = [&](int t) {
      return ScoreTile<true>{corner.query, corner.key + kWarpRows * t};
    };
    const float to_log2 = kTiling.scored ? ptx::kLog2E : args_.scale_log2;
#pragma unroll
    for (int t = 0; t < kKeyTiles; ++t) {
      if constexpr (kTiling.scored) {
        terms.drop(ds[t], place(t), static_cast<float>(forward().dropout.survivor_scale));
      }
      ds[t].for_each([&](float& value, int, int column) { value -= statistics[column].delta; });
      if constexpr (kTiling.scored) {
        terms.scale_and_cap(p[t]);
        terms.apply_cap_slope(ds[t], p[t]);
        terms.add_terms(p[t], place(t));
      }
      p[t].for_each([&](float& value, int, int column) {
        value = ptx::exp2(capped_exponent(fmaf(value, to_log2, -statistics[column].lse_log2)));
      });
    }
    if (!visible_.shows_all({corner.query, corner.query + kRoundQueries},
                            {corner.key, corner.key + kTiling.warp_keys})) {
#pragma unroll
      for (int t = 0; t < kKeyTiles; ++t) {
        visible_.hide(p[t], place(t));
      }
    }
#pragma unroll
    for (int t = 0; t < kKeyTiles; ++t) {
#pragma unroll
      for (int i = 0; i < kRoundQueries / 2; ++i) {
        ds[t].values[i] *= p[t].values[i];
      }
      if constexpr (kTiling.scored) terms.drop(p[t], place(t), 1);
    }
  }

  /// sums += weights @ rows[first_row : +kRoundQueries]
  template <class Sums, class Rows>
  __device__ __forceinline__ static void add_own(Sums& sums, const Scores& weights, Rows& rows,
                                                 int first_row) {
#pragma unroll
    for (int step = 0; step < kRoundQueries / 16; ++step) {
      std::uint32_t left[kKeyTiles][4];
      round_lefts<T>(left, weights, step);
      multiply_step(sums, left, rows, first_row + 16 * step);
    }
  }

  /// sums += this warp's keys of `weights` @ its channels of `rows`
  template <class Sums, class Weights, class Rows>
  __device__ __forceinline__ static void add_exchanged(Sums& sums, Weights& weights, Rows& rows) {
#pragma unroll
    for (int step = 0; step < kQueries / 16; ++step) {
      std::uint32_t left[kKeyTiles][4];
      load_lefts(left, weights, warp_key(), step);
      multiply_step(sums, left, rows, 16 * step, first_channel_step());
    }
  }

  __device__ __forceinline__ void add_query_gradients(Visit visit) const {
    const int first_row = warp() / kDqSharers * kDqTiles * kWarpRows;
    const int piece = warp() % kDqSharers;
    const int first_step = piece * (kDqChannels / 16);
    const int rows = visible_.q_length - visit.first_query - first_row;
    if (rows <= 0) return;

    Accumulator<kDqChannels> dq[kDqTiles];
    clear(dq);
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
      std::uint32_t left[kDqTiles][4];
      load_transposed_lefts(left, shared_ds(), first_row, step);
      multiply_step(dq, left, shared_.k, 16 * step, first_step);
    }

    const std::int64_t first_index = row_index(visit.head, visit.first_query + first_row);
    const bool ordered = args_.turns != nullptr;
    int* turns = ordered ? args_.turns + first_index * kRowTurns + piece : nullptr;
    if (ordered) wait_for_turn(turns, earlier_key_tiles(visit));
    const int channels = static_cast<int>(forward().head_size) - 16 * first_step;
    if (rows >= kDqTiles * kWarpRows && channels >= kDqChannels) {
      // Constant bounds take the branches from between the additions.
      add_to_sums(dq, first_index, first_step, kDqTiles * kWarpRows, kDqChannels);
    } else {
      add_to_sums(dq, first_index, first_step, rows, channels);
    }
    if (ordered) end_turn(turns);
  }

  /// Adds the corner [rows, channels] of `dq` to the workspace.
  __device__ __forceinline__ void add_to_sums(const Accumulator<kDqChannels> (&dq)[kDqTiles],
                                              std::int64_t first_index, int first_step, int rows,
                                              int channels) const {
#pragma unroll
    for (int step = 0; step < kDqChannels / 16; ++step) {
      // A thread's rows are 8 apart, so they keep their chunks at the same position.
      float4* sums = own_chunk(args_.rows.dq, first_index + row_in_warp(0), first_step + step);
#pragma unroll
      for (int i = 0; i < 2 * kDqTiles; ++i) {
        if (16 * step >= channels || row_in_warp(0) + 8 * i >= rows) continue;
        add_atomically(sums + 8 * i * RowSums::kRowChunks, chunk_of(dq[i / 2], i % 2, step));
      }
    }
  }

  /// How many key tiles before this one make the same visit.
  [[nodiscard]] __device__ int earlier_key_tiles(Visit visit) const {
    const Interval keys = visible_.keys_seen_by({visit.first_query, visit.first_query + kQueries});
    return (first_key_ + kKeys - 1 - keys.begin) / kKeys;
  }

  /// Through the tiles of K and V, so that rows leave in 16-byte pieces.
  __device__ __forceinline__ void write_key_gradients() {
    const auto scale = static_cast<float>(forward().scale);
    const auto survivor_scale = static_cast<float>(forward().dropout.survivor_scale);
#pragma unroll
    for (int t = 0; t < kKeyTiles; ++t) {
      dk_[t].for_each([&](float& value, int, int) { value *= scale; });
      if (forward().dropout) {
        dv_[t].for_each([&](float& value, int, int) { value *= survivor_scale; });
      }
    }
    __syncthreads();
    store_rounded(shared_.k, warp_key(), first_channel_step(), dk_);
    store_rounded(shared_.v, warp_key(), first_channel_step(), dv_);
    __syncthreads();

    const int first_row = first_key_row();
    const auto write = [&](const Strided<4>& gradient, std::int64_t channels, auto& tile) {
      write_rows<kThreads>(gradient.typed_at<T>(sequence_, first_row, kv_head_), gradient.stride[1],
                           visible_.k_length - first_key_, static_cast<int>(channels), tile);
    };
    write(args_.problem.dk, forward().head_size, shared_.k);
    write(args_.problem.dv, forward().value_size, shared_.v);
  }

  Shared<T, kTiling>& shared_;
  const Arguments& args_;
  Visibility visible_;
  int sequence_, kv_head_, first_key_;
  int query_start_;
  Accumulator<kWarpChannels> dk_[kKeyTiles], dv_[kKeyTiles];
};

}  // namespace kops::cuda::sm80_backward
