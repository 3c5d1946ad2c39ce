// A consumer warpgroup of the Hopper backward kernel: it holds sums of dk and dv while blocks of
// queries stream past.
//
// Scores are computed transposed, with keys as rows. So the weights P and their gradients dS are
// already the left operands of dv += P dout and dk += dS q, and only dS crosses shared memory, for
// dq = dS' k. The exponentials run under the product for dP, and dq is staged under that for dk.
#pragma once

#include "cuda/attention/huge_lse.cuh"
#include "cuda/attention/row_chunks.cuh"
#include "cuda/attention/score_terms.cuh"
#include "cuda/attention/sm90_backward_shared.cuh"
#include "cuda/ptx/barriers.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/ptx/wgmma.cuh"
#include "cuda/tile/warpgroup_products.cuh"

namespace kops::cuda::sm90::backward {

template <class T, Tiling kTiling>
class Consumer {
 public:
  /// `warp` counts the consumer warps only.
  __device__ Consumer(Shared<T, kTiling>& shared, const Arguments& args, int warp)
      : shared_(shared), args_(args), work_(shared.work), warp_(warp) {}

  __device__ __forceinline__ void run() {
    clear(dk_);
    clear(dv_);
    shared_.k_ring.wait_until_full(0);
    shared_.v_ring.wait_until_full(0);
    for_each_step(work_, [&](unsigned step, int head, int block) {
      if constexpr (kWide) {
        step_wide({step, head, block});
      } else {
        step_narrow({step, head, block});
      }
    });
    write_key_gradients();
  }

 private:
  static constexpr bool kWide = kTiling.wide();
  static constexpr int kQueries = kWide ? kTiling.queries / kConsumers : kTiling.queries;
  static constexpr int kChannels = kWide ? kTiling.channels / kConsumers : kTiling.channels;
  static constexpr int kBothConsumers = 1;
  static constexpr int kOwnBarriers = 2;

  using Scores = Accumulator<kQueries>;

  struct Step {
    unsigned index;
    int head, block;

    [[nodiscard]] __device__ unsigned slot() const { return index % kStages; }
  };

  // ---- The steps

  __device__ __forceinline__ void step_narrow(const Step& step) {
    Scores p, ds;
    Fragments<T, kQueries> p_rounded, ds_rounded;
    start_scores(p, ds, step);
    differentiate(p, ds, step);
    ds_rounded.round_from(ds);
    store_fragments(shared_.ds[step.slot()], first_key() + warp_row(), 0, ds_rounded);
    p_rounded.round_from(p);
    start_product(dv_, p_rounded, shared_.dout[step.slot()], true);
    meet_other_consumer();

    const PiecePlace<kTiling> place(consumer(), 0);
    Accumulator<RowSums::kSlabChannels> dq;
    start_shared_product<ptx::Sums::rows, ptx::Sums::rows, kTiling.keys, T>(
        dq, TileDescriptor(shared_.ds[step.slot()], 0, place.first_query / 64),
        TileDescriptor(shared_.k[0], 0, place.slab % Shared<T, kTiling>::KeyTile::kSlabs), false);
    start_product(dk_, ds_rounded, shared_.q[step.slot()], true);
    finish_product<1>(dq);
    dv_.pin();
    shared_.dout_ring.release(step.index);
    hand_over(dq, step, 0);
    finish_product<0>(dk_);
    __syncwarp();  // every lane has read the statistics
    shared_.q_ring.release(step.index);
  }

  __device__ __forceinline__ void step_wide(const Step& step) {
    constexpr auto kColumns = ptx::Sums::columns;
    constexpr auto kRows = ptx::Sums::rows;
    auto& p_tile = shared_.handover[step.slot()];
    auto& ds_tile = shared_.ds[step.slot()];

    Scores p, ds;
    Fragments<T, kQueries> rounded;
    start_scores(p, ds, step);
    differentiate(p, ds, step);
    rounded.round_from(p);
    store_fragments(p_tile, warp_row(), first_query(), rounded);
    rounded.round_from(ds);
    store_fragments(ds_tile, warp_row(), first_query(), rounded);
    meet_other_consumer();

    const int slab = first_channel() / RowSums::kSlabChannels;
    Accumulator<kChannels> dq;
    start_shared_product<kColumns, kRows, kTiling.queries, T>(
        dv_, TileDescriptor(p_tile), TileDescriptor(shared_.dout[step.slot()], 0, slab), true);
    start_shared_product<kRows, kRows, kTiling.keys, T>(
        dq, TileDescriptor(ds_tile), TileDescriptor(shared_.k[0], 0, slab), false);
    start_shared_product<kColumns, kRows, kTiling.queries, T>(
        dk_, TileDescriptor(ds_tile), TileDescriptor(shared_.q[step.slot()], 0, slab), true);
    // The pieces overwrite dout and q, so all four warps must be done with each.
    finish_product<1>(dq);
    dv_.pin();
    ptx::barrier_wait(kOwnBarriers + consumer(), kWarpgroupSize);
    hand_over(dq, step, 0);
    finish_product<0>(dk_);
    ptx::barrier_wait(kOwnBarriers + consumer(), kWarpgroupSize);
    hand_over(dq, step, 1);
  }

  /// Starts k q' and v dout'.
  __device__ __forceinline__ void start_scores(Scores& p, Scores& ds, const Step& step) {
    constexpr auto kColumns = ptx::Sums::columns;
    shared_.q_ring.wait_until_full(step.index);
    start_shared_product<kColumns, kColumns, kTiling.channels, T>(
        p, TileDescriptor(shared_.k[0], first_key()),
        TileDescriptor(shared_.q[step.slot()], first_query()), false);
    shared_.dout_ring.wait_until_full(step.index);
    start_shared_product<kColumns, kColumns, kTiling.channels, T>(
        ds, TileDescriptor(shared_.v[0], first_key()),
        TileDescriptor(shared_.dout[step.slot()], first_query()), false);
  }

  __device__ __forceinline__ void meet_other_consumer() const {
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
    ptx::barrier_wait(kBothConsumers, kConsumers * kWarpgroupSize);
  }

  // ---- From the two products to P and dS

  __device__ __forceinline__ void differentiate(Scores& p, Scores& ds, const Step& step) {
    const float* deltas = shared_.statistics[step.slot()].delta;
    const auto subtract_delta = [&] {
      for_each_query(ds, deltas, [](float& value, float delta) { value -= delta; });
    };

    if constexpr (kTiling.scored) {
      const ScoreTerms<T> terms{args_.problem.forward, work_.sequence, step.head,
                                static_cast<int>(work_.queries.length),
                                static_cast<int>(work_.keys.length)};
      const ScoreTile<true> tile = score_tile(step);
      finish_product<0>(ds);
      p.pin();
      terms.scale_and_cap(p);
      terms.drop(ds, tile, static_cast<float>(terms.problem.dropout.survivor_scale));
      subtract_delta();
      terms.apply_cap_slope(ds, p);
      terms.add_terms(p, tile);
      exponentiate(p, ptx::kLog2E, step);
      multiply(ds, p);
      terms.drop(p, tile, 1);
    } else {
      finish_product<1>(p);
      exponentiate(p, args_.to_log2, step);
      // This passes at once, but ends a basic block, which keeps the next wait below the
      // exponentials.
      p.pin();
      shared_.dout_ring.wait_until_full(step.index);
      finish_product<0>(ds);
      subtract_delta();
      multiply(ds, p);
    }
  }

  __device__ __forceinline__ void exponentiate(Scores& scores, float to_log2,
                                               const Step& step) const {
    const auto& statistics = shared_.statistics[step.slot()];
    const bool huge = statistics.huge;
    for_each_query(scores, statistics.lse_log2,
                   [&](float& value, float lse) { value = fmaf(value, to_log2, -lse); });
    if (huge) {
      for_each_query(scores, statistics.lse_log2,
                     [](float& value, float lse) { value = settle_exponent(value, lse); });
    }
    if (!work_.unmasked.contains(step.block)) hide_invisible(scores, step);
    scores.for_each([](float& value, int, int) { value = ptx::exp2(value); });
  }

  __device__ __forceinline__ void hide_invisible(Scores& scores, const Step& step) const {
    const ScoreTile<true> tile = score_tile(step);
    int first[2];
    int last[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int key = tile.key + row_in_warp(half);
      const int diagonal = key - work_.position - tile.query - lane_column();
      first[half] = key < 0 ? kQueries : diagonal - args_.window.right;
      last[half] = diagonal + args_.window.left;
    }
    scores.for_each([&](float& value, int half, int column) {
      if (column < first[half] || column > last[half]) value = -kInfinity<float>;
    });
  }

  /// Calls function(value, of_query[its query]).
  template <class Function>
  __device__ __forceinline__ void for_each_query(Scores& scores, const float* of_query,
                                                 const Function& function) const {
    const auto* pairs = reinterpret_cast<const float2*>(of_query + first_query() + lane_column());
    scores.for_each([&](float& value, int, int column) {
      const float2 pair = pairs[column / 2];
      function(value, column % 2 == 0 ? pair.x : pair.y);
    });
  }

  __device__ __forceinline__ static void multiply(Scores& ds, const Scores& p) {
#pragma unroll
    for (int i = 0; i < kQueries / 2; ++i) {
      ds.values[i] *= p.values[i];
    }
  }

  // ---- Results

  /// To the warp that adds the piece to global memory in one bulk operation.
  template <int kColumns>
  __device__ __forceinline__ void hand_over(const Accumulator<kColumns>& dq, const Step& step,
                                            int piece) {
    const int row = warp_row() + row_in_warp(0);
    const int query = step.block * kTiling.queries - work_.q_padding +
                      PiecePlace<kTiling>(consumer(), piece).first_query + row;
    const std::int64_t index = args_.rows.dq.index(work_.sequence, step.head,
                                                   static_cast<int>(work_.queries.start) + query);
    auto* rows = &shared_.dq_piece(consumer(), piece, step.index)[row];
    auto& ring = shared_.dq_rings[consumer()];
    const unsigned item = step.index * kTiling.pieces() + piece;

    ring.wait_until_free(item);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      rows[8 * (i % 2)][RowSums::position(index, i / 2, lane_index() % kQuadLanes)] =
          chunk_of(dq, i % 2, 4 * piece + i / 2);
    }
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
    ring.publish(item);
  }

  __device__ __forceinline__ void write_key_gradients() {
    const AttentionBackwardProblem& problem = args_.problem;
    const AttentionProblem& forward = problem.forward;
    if (args_.parts > 1) {
      write_part(dk_, args_.dk_parts);
      write_part(dv_, args_.dv_parts);
      return;
    }
    // The other consumer may still be reading k.
    ptx::barrier_wait(kBothConsumers, kConsumers * kWarpgroupSize);
    write_rounded(dv_, forward.dropout.survivor_scale, shared_.v[0], problem.dv,
                  forward.value_size);
    write_rounded(dk_, forward.scale, shared_.k[0], problem.dk, forward.head_size);
  }

  __device__ __forceinline__ void write_part(const Accumulator<kChannels>& sums,
                                             const RowSums& parts) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int key = work_.first_key + first_key() + warp_row() + row_in_warp(half);
      const std::int64_t index =
          parts.index(work_.sequence, work_.kv_head, static_cast<int>(work_.keys.start) + key);
#pragma unroll
      for (int step = 0; step < kChannels / 16; ++step) {
        const int column_step = first_channel() / 16 + step;
        if (key < 0 || column_step >= 4 * parts.slabs) continue;
        *own_chunk(parts, index, 4 * parts.slabs * work_.part + column_step) =
            chunk_of(sums, half, step);
      }
    }
  }

  /// Through this warp's part of `staging`, which turns fragments into whole 16-byte stores.
  template <class Tile>
  __device__ __forceinline__ void write_rounded(Accumulator<kChannels>& sums, double factor,
                                                Tile& staging, const Strided<4>& gradient,
                                                std::int64_t channels) const {
    const int first_row = first_key() + warp_row();
    Fragments<T, kChannels> rounded;
    sums.for_each(
        [single = static_cast<float>(factor)](float& value, int, int) { value *= single; });
    rounded.round_from(sums);
    store_fragments(staging, first_row, first_channel(), rounded);
    __syncwarp();

    constexpr int kChunks = kChannels / Vector<T>::kSize;
    T* head = gradient.typed_at<T>(work_.sequence, work_.keys.start, work_.kv_head);
#pragma unroll
    for (int i = 0; i < kWarpRows * kChunks; i += kWarpSize) {
      const int row = first_row + (i + lane_index()) / kChunks;
      const int channel = first_channel() + (i + lane_index()) % kChunks * Vector<T>::kSize;
      const int key = work_.first_key + row;
      if (key < 0 || channel >= channels) continue;
      *reinterpret_cast<uint4*>(head + key * gradient.stride[1] + channel) =
          staging.chunk(row, channel / Vector<T>::kSize);
    }
  }

  // ---- This warp's place

  [[nodiscard]] __device__ int consumer() const { return warp_ / kWarpgroupWarps; }
  [[nodiscard]] __device__ int warp_row() const { return warp_ % kWarpgroupWarps * kWarpRows; }
  [[nodiscard]] __device__ int first_key() const { return kWide ? 0 : consumer() * kWarpgroupRows; }
  [[nodiscard]] __device__ int first_query() const { return kWide ? consumer() * kQueries : 0; }
  [[nodiscard]] __device__ int first_channel() const { return kWide ? consumer() * kChannels : 0; }

  [[nodiscard]] __device__ ScoreTile<true> score_tile(const Step& step) const {
    return {step.block * kTiling.queries - work_.q_padding + first_query(),
            work_.first_key + first_key() + warp_row()};
  }

  Shared<T, kTiling>& shared_;
  const Arguments& args_;
  const Work& work_;
  const int warp_;
  Accumulator<kChannels> dk_, dv_;
};

}  // namespace kops::cuda::sm90::backward
