// The two backward passes of block-sparse attention. Each forms P and dS again, and holds its own
// gradients in registers:
//   owning queries:  S = Q K', dP = dO V'  ->  dQ += dS K
//   owning keys:     S' = K Q', dP' = V dO'  ->  dV += P' dO, dK += dS' Q
// That is seven products where one pass would need five. But one pass would add an f32 strip of dQ
// to memory for every strip that it gathers, which costs more, and would not repeat its bits.
#pragma once

#include "cuda/attention/gather_sweep.cuh"
#include "cuda/attention/huge_lse.cuh"
#include "cuda/attention/row_statistics.cuh"
#include "cuda/attention/score_terms.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda::gather {

/// What both passes do alike.
template <class T, Tiling kTiling>
class BackwardPass {
 public:
  static constexpr int kChannels = kTiling.channels;
  static constexpr int kSummed = kTiling.summed_channels;
  using Stage = TilePair<T, kChannels>;

  struct Shared {
    Stage own;
    Stage stages[kTiling.stages];
    alignas(kVectorBytes) RowStatistics statistics[kTiling.stages][kTileRows];
    /// The main loop seldom needs them, and has no registers to spare.
    Item<kTiling> items[kBlockWarps];
  };

  __device__ BackwardPass(const Arguments& args, Shared& shared, const Item<kTiling>& item,
                          int warp)
      : args_(args), forward_(args.problem.forward), shared_(shared), item_(item), warp_(warp) {}

 protected:
  using Product = Products<kTiling.engine>;
  using Weights = Fragments<T, kTileRows>;

  struct RowPair {
    Rows first, second;
  };

  [[nodiscard]] __device__ __forceinline__ RowPair query_rows(int head) const {
    return {
        {forward_.q, item_.sequence, item_.queries, head, forward_.head_size},
        {args_.problem.dout, item_.sequence, item_.queries, head, value_size<kTiling>(forward_)}};
  }

  [[nodiscard]] __device__ __forceinline__ RowPair key_rows() const {
    return {{forward_.k, item_.sequence, item_.keys, item_.kv_head, forward_.head_size},
            {forward_.v, item_.sequence, item_.keys, item_.kv_head, value_size<kTiling>(forward_)}};
  }

  /// Of the sequence's first query.
  [[nodiscard]] __device__ RowStatistics* statistics(int head) const {
    return args_.statistics + args_.statistics_index(item_.sequence, head, item_.queries.start);
  }

  __device__ __forceinline__ static void start_loading(const LaneChunks& chunks, Stage& tiles,
                                                       const RowPair& rows, int first_row) {
    chunks.start_loading(tiles.first, rows.first, first_row);
    chunks.start_loading(tiles.second, rows.second, first_row);
  }

  __device__ __forceinline__ void start_loading_own(const RowPair& rows) const {
    start_loading(LaneChunks(warp_), shared_.own, rows, item_.first_row);
  }

  /// P after dropout's mask, and the gradient of scale * q.k.
  struct Derivatives {
    Weights p, ds;
  };

  /// statistics(half, column) is that of a score's query; `huge` says whether any has a huge lse.
  template <class Refill, class Statistics>
  __device__ __forceinline__ void differentiate(Derivatives& result, Stage& stage, int head,
                                                Visit visit, bool huge, const Refill& refill,
                                                const Statistics& statistics) const {
    Scores s, dp;
    Product::start_scores(s, shared_.own.first, warp_, stage.first, visit);
    Product::start_scores(dp, shared_.own.second, warp_, stage.second, visit);
    refill();
    Product::finish(s);
    Product::finish(dp);

    const bool drops = kTiling.general && forward_.dropout;
    const auto subtract_deltas = [&] {
      dp.for_each(
          [&](float& value, int half, int column) { value -= statistics(half, column).delta; });
    };
    if constexpr (kTiling.general) {
      if (drops)
        terms(head).drop(dp, item_.tile(args_, visit),
                         static_cast<float>(forward_.dropout.survivor_scale));
      // Here and not below, since the softcap's slope must follow it and precede the other terms.
      subtract_deltas();
      if (args_.scored) {
        terms(head).scale_and_cap(s);
        terms(head).apply_cap_slope(dp, s);
        terms(head).add_terms(s, item_.tile(args_, visit));
      }
    }
    item_.hide_by_position(args_, s, visit);
    visit.hide_lacking(s);

    s.for_each([&](float& value, int half, int column) {
      value = fmaf(value, args_.scale.to_log2, -statistics(half, column).lse_log2);
    });
    if (huge) s.for_each([](float& value, int, int) { value = capped_exponent(value); });
    if constexpr (!kTiling.general) subtract_deltas();
#pragma unroll
    for (int i = 0; i < kTileRows / 2; ++i) {
      s.values[i] = ptx::exp2(s.values[i]);
      dp.values[i] *= s.values[i];
    }
    if (drops) terms(head).drop(s, item_.tile(args_, visit), 1);
    result.p.round_from(s);
    result.ds.round_from(dp);
  }

  [[nodiscard]] __device__ ScoreTerms<T> terms(int head) const {
    return {forward_, item_.sequence, head, item_.queries.length, item_.keys.length};
  }

  [[nodiscard]] __device__ static int first_channel() {
    return kSummed == kChannels ? 0 : static_cast<int>(blockIdx.y) * kSummed;
  }

  /// The channels of a gathered tile that this block sums.
  [[nodiscard]] __device__ static auto& summed(SharedTile<T, kTileRows, kChannels>& tile) {
    return *reinterpret_cast<SharedTile<T, kTileRows, kSummed>*>(
        tile.chunks[first_channel() / tile.kSlabColumns]);
  }

  /// `which` is 0 for dq and dk, and 1 for dv.
  __device__ __forceinline__ void write(int which, const Accumulator<kSummed>& sums, double factor,
                                        const Strided<4>& gradient, int head) const {
    if (item_.real_rows() <= 0) return;
    const Partials& partials = args_.partials;
    const bool is_piece = args_.schedule.is_partial(item_.place.item);
    if (is_piece || partials.has_whole_groups()) {
      const std::int64_t row =
          is_piece
              ? args_.schedule.partial_row(item_.place.matrix, item_.place.item, warp_)
              : partials.whole_row(item_.sequence, item_.head, item_.own().start + item_.first_row);
      return write_partial_strip<kChannels>(
          partials.values[which] + row * kChannels + first_channel(), item_.real_rows(), sums);
    }
    const std::int64_t channels = which == 0 ? forward_.head_size : forward_.value_size;
    Rows target(gradient, item_.sequence, item_.own(), head, channels - first_channel());
    target.origin += first_channel() * sizeof(T);
    const float factors[2] = {static_cast<float>(factor), static_cast<float>(factor)};
    write_strip(target, item_.first_row, sums, factors,
                which == 0 ? shared_.own.first : shared_.own.second, warp_);
  }

  const Arguments& args_;
  const AttentionProblem& forward_;
  Shared& shared_;
  const Item<kTiling>& item_;
  int warp_;
};

template <class T, Tiling kTiling>
class QueryGradientPass : public BackwardPass<T, kTiling> {
  using Base = BackwardPass<T, kTiling>;
  using Base::args_, Base::forward_, Base::shared_, Base::item_, Base::warp_;
  using Product = typename Base::Product;

 public:
  using Base::Base;

  __device__ __forceinline__ void run() {
    this->start_loading_own(this->query_rows(item_.head));
    const auto keys = this->key_rows();
    const LaneChunks chunks(warp_);
    const auto load = [&](int stage, int row) {
      Base::start_loading(chunks, shared_.stages[stage], keys, row);
    };
    Sweep sweep(args_, item_, warp_, load);

    RowStatistics rows[2];
    prepare_rows(rows);
    const bool huge = __any_sync(kAllLanes, is_huge(rows[0].lse_log2) || is_huge(rows[1].lse_log2));
    Accumulator<Base::kSummed> dq;
    clear(dq);
    sweep.run([&](int stage, Visit visit, const auto& refill) {
      typename Base::Derivatives derivatives;
      this->differentiate(derivatives, shared_.stages[stage], item_.head, visit, huge, refill,
                          [&](int half, int) { return rows[half]; });
      Product::start_sums(dq, derivatives.ds, Base::summed(shared_.stages[stage].first), visit);
      Product::finish(dq);
    });
    this->write(0, dq, forward_.scale, args_.problem.dq, item_.head);
  }

 private:
  /// Works out the statistics of this thread's rows, and leaves them for the next pass. A pair of
  /// lanes takes each of the warp's rows.
  __device__ __forceinline__ void prepare_rows(RowStatistics (&rows)[2]) const {
    constexpr int kLanes = kWarpSize / kStripRows;
    const int query = item_.first_row + lane_index() / kLanes;
    const bool real = query < item_.queries.length;
    const int row = item_.queries.start + query;
    const Strided<3>& dlse = args_.problem.dlse;
    const float lse = real ? *forward_.lse.template typed_at<float>(item_.sequence, item_.head, row)
                           : -kInfinity<float>;
    float delta = partial_delta<kLanes, 4>(
        forward_.out.template typed_at<T>(item_.sequence, row, item_.head),
        args_.problem.dout.template typed_at<T>(item_.sequence, row, item_.head),
        real ? static_cast<int>(forward_.value_size) : 0, lane_index() % kLanes);
    delta = reduce_lanes(delta, Sum{}, kLanes);
    if (real && dlse) delta -= *dlse.typed_at<float>(item_.sequence, item_.head, row);

    RowStatistics own = statistics_of(lse, delta);
    lower_if_huge(own.lse_log2);
    if (real && lane_index() % kLanes == 0 && item_.piece == 0 && blockIdx.y == 0)
      this->statistics(item_.head)[query] = own;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int owner = row_in_warp(half) * kLanes;
      rows[half] = {__shfl_sync(kAllLanes, own.lse_log2, owner),
                    __shfl_sync(kAllLanes, own.delta, owner)};
    }
  }
};

template <class T, Tiling kTiling>
class KeyGradientPass : public BackwardPass<T, kTiling> {
  using Base = BackwardPass<T, kTiling>;
  using Base::args_, Base::forward_, Base::shared_, Base::item_, Base::warp_;
  using Product = typename Base::Product;

 public:
  using Base::Base;

  __device__ __forceinline__ void run() {
    this->start_loading_own(this->key_rows());
    clear(dk_);
    clear(dv_);
#pragma unroll 1
    for (int head = item_.head; head < item_.head + args_.block_heads; ++head) {
      add_head(head);
    }
    this->write(0, dk_, forward_.scale, args_.problem.dk, item_.kv_head);
    this->write(1, dv_, forward_.dropout.survivor_scale, args_.problem.dv, item_.kv_head);
  }

 private:
  __device__ __forceinline__ void add_head(int head) {
    const auto queries = this->query_rows(head);
    const RowStatistics* statistics = this->statistics(head);
    const LaneChunks chunks(warp_);
    const auto load = [&](int stage, int row) {
      // Score terms leave no registers to keep the rows' addresses in.
      Base::start_loading(chunks, shared_.stages[stage],
                          kTiling.general ? this->query_rows(head) : queries, row);
      // Two lanes share a row's statistics, so that no lane idles and none repeats another.
      auto* words = reinterpret_cast<float*>(&shared_.statistics[stage][warp_ * kStripRows]);
      ptx::copy_async_word(words + lane_index(),
                           reinterpret_cast<const float*>(statistics + row) + lane_index(),
                           row + lane_index() / 2 < item_.queries.length);
    };
    Sweep(args_, item_, warp_, load).run([&](int stage, Visit visit, const auto& refill) {
      const RowStatistics* rows = shared_.statistics[stage];
      const bool huge = __any_sync(kAllLanes, is_huge(rows[2 * lane_index()].lse_log2) ||
                                                  is_huge(rows[2 * lane_index() + 1].lse_log2));
      typename Base::Derivatives derivatives;
      this->differentiate(derivatives, shared_.stages[stage], head, visit, huge, refill,
                          [&](int, int column) { return rows[lane_column() + column]; });
      Product::start_sums(dv_, derivatives.p, Base::summed(shared_.stages[stage].second), visit);
      Product::start_sums(dk_, derivatives.ds, Base::summed(shared_.stages[stage].first), visit);
      Product::finish(dk_);
      Product::finish(dv_);
    });
  }

  Accumulator<Base::kSummed> dk_, dv_;
};

}  // namespace kops::cuda::gather
