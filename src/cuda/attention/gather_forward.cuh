// The forward pass of block-sparse attention. A block owns queries, and gathers keys and values.
#pragma once

#include "cuda/attention/finish_row.cuh"
#include "cuda/attention/gather_sweep.cuh"
#include "cuda/attention/score_terms.cuh"
#include "cuda/ptx/math.cuh"

namespace kops::cuda::gather {

template <class T, Tiling kTiling>
class ForwardPass {
 public:
  static constexpr int kChannels = kTiling.channels;

  struct Shared {
    SharedTile<T, kTileRows, kChannels> q;
    TilePair<T, kChannels> stages[kTiling.stages];
  };

  __device__ ForwardPass(const Arguments& args, Shared& shared, const Item<kTiling>& item, int warp)
      : args_(args), problem_(args.problem.forward), shared_(shared), item_(item), warp_(warp) {}

  __device__ __forceinline__ void run() {
    const Rows q(problem_.q, item_.sequence, item_.queries, item_.head, problem_.head_size);
    const LaneChunks chunks(warp_);
    chunks.start_loading(shared_.q, q, item_.first_row);

    const Rows k(problem_.k, item_.sequence, item_.keys, item_.kv_head, problem_.head_size);
    const Rows v(problem_.v, item_.sequence, item_.keys, item_.kv_head,
                 value_size<kTiling>(problem_));
    const auto load = [&](int stage, int row) {
      start_gathering(chunks, shared_.stages[stage].first, k, problem_.k, row);
      start_gathering(chunks, shared_.stages[stage].second, v, problem_.v, row);
    };
    Sweep sweep(args_, item_, warp_, load);
    clear(output_);
    sweep.run([&](int stage, Visit visit, const auto& refill) {
      Scores scores;
      Product::start_scores(scores, shared_.q, warp_, shared_.stages[stage].first, visit);
      refill();
      Product::finish(scores);
      Weights weights;
      weigh(weights, scores, visit);
      Product::start_sums(output_, weights, shared_.stages[stage].second, visit);
      Product::finish(output_);
    });
    write();
  }

 private:
  using Product = Products<kTiling.engine>;
  using Weights = Fragments<T, kTileRows>;

  /// Of the softmax. Only a steady one can take weights without looking for maxima.
  enum State : int { kFresh, kSteady, kUnsteady };

  template <class Tile>
  __device__ __forceinline__ void start_gathering(const LaneChunks& chunks, Tile& tile,
                                                  const Rows& rows, const Strided<4>& tensor,
                                                  int first_row) const {
    const Strided<2>& table = problem_.page_table;
    if (!kTiling.general || !table) return chunks.start_loading(tile, rows, first_row);

    // Lane r looks up row r. Of an int64 it reads the low half, which holds any valid number.
    const auto page_size = static_cast<unsigned>(problem_.page_size);
    const unsigned row = item_.keys.start + min(first_row + lane_index(), item_.keys.length - 1);
    const int number = *reinterpret_cast<const int*>(table.at(item_.sequence, row / page_size));
    const int page = clamp_to(number, 0, static_cast<int>(problem_.page_count) - 1);
    const std::int64_t offset = tensor.offset_of(page, row % page_size, item_.kv_head);
    chunks.start_loading(tile, rows, first_row, [&](int key) {
      const std::int64_t elements = __shfl_sync(kAllLanes, offset, key - first_row);
      return tensor.data + elements * std::int64_t{sizeof(T)} + lane_chunk() * kVectorBytes;
    });
  }

  __device__ __forceinline__ void weigh(Weights& weights, Scores& scores, Visit visit) {
    const ScoreTerms<T> terms{problem_, item_.sequence, item_.head, item_.queries.length,
                              item_.keys.length};
    const bool drops = kTiling.general && problem_.dropout;
    if (kTiling.general && args_.scored && visit.slots != 0) {
      terms.scale_and_cap(scores);
      terms.add_terms(scores, item_.tile(args_, visit));
    }
    item_.hide_by_position(args_, scores, visit);
    if (state_ == kFresh && visit.slots != 0) {
      start_softmax(scores, visit);
      state_ = !drops && softmax_.is_steady(args_.scale) ? kSteady : kUnsteady;
    }
    if ((state_ == kSteady || visit.slots == 0) && try_weighing(weights, scores, visit)) return;

    visit.hide_lacking(scores);
    softmax_.absorb(scores, {-0.0F, -0.0F}, args_.scale).apply(output_);
    if (!drops) state_ = softmax_.is_steady(args_.scale) ? kSteady : kUnsteady;
    if (drops) terms.drop(scores, item_.tile(args_, visit), 1);
    weights.round_from(scores);
  }

  __device__ __forceinline__ void start_softmax(const Scores& scores, Visit visit) {
    float tops[2] = {-kInfinity<float>, -kInfinity<float>};
    const auto search_slot = [&](int slot) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        tops[i / 2 % 2] = fmaxf(tops[i / 2 % 2], scores.values[8 * slot + i]);
      }
    };
    visit.for_each_slot(search_slot, [](int) {});
    softmax_.start_from(tops);
  }

  __device__ __forceinline__ bool try_weighing(Weights& weights, const Scores& scores,
                                               Visit visit) {
    float sums[2] = {-0.0F, -0.0F};  // the zero whose addition compiles to nothing
    const auto weigh_slot = [&](int slot) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float low = softmax_.weight(scores.values[8 * slot + 2 * i], i % 2, args_.scale);
        const float high = softmax_.weight(scores.values[8 * slot + 2 * i + 1], i % 2, args_.scale);
        sums[i % 2] += low + high;
        weights.pairs[slot][i] = ptx::pack<T>(low, high);
      }
    };
    visit.for_each_slot(weigh_slot, [&](int slot) { clear_slot(weights, slot); });
    return softmax_.try_adding(sums);
  }

  __device__ __forceinline__ void write() {
    const PartialSum parts[2] = {softmax_.partial(0, args_.scale),
                                 softmax_.partial(1, args_.scale)};
    if (item_.real_rows() <= 0) return;
    if (args_.schedule.is_partial(item_.place.item)) {
      const std::int64_t row =
          args_.schedule.partial_row(item_.place.matrix, item_.place.item, warp_);
      write_partial_strip<kChannels>(args_.partials.values[0] + row * kChannels, kStripRows,
                                     output_);
      if (lane_column() != 0) return;
      args_.partials.sums[row + row_in_warp(0)] = parts[0];
      args_.partials.sums[row + row_in_warp(1)] = parts[1];
      return;
    }

    // The first two lanes of a quad finish one of its rows each.
    const int half = lane_index() % 2;
    const int row = item_.queries.start + item_.first_row + row_in_warp(half);
    const bool writes_lse =
        lane_index() % kQuadLanes == half && row_in_warp(half) < item_.real_rows();
    const PartialSum part{half == 0 ? parts[0].reference : parts[1].reference,
                          half == 0 ? parts[0].sum : parts[1].sum};
    const float factor = finish_row(problem_, item_.sequence, item_.head, row, part, writes_lse);
    const float factors[2] = {__shfl_sync(kAllLanes, factor, 0, kQuadLanes),
                              __shfl_sync(kAllLanes, factor, 1, kQuadLanes)};
    const Rows out(problem_.out, item_.sequence, item_.queries, item_.head, problem_.value_size);
    write_strip(out, item_.first_row, output_, factors, shared_.q, warp_);
  }

  const Arguments& args_;
  const AttentionProblem& problem_;
  Shared& shared_;
  const Item<kTiling>& item_;
  int warp_;
  OnlineSoftmax softmax_;
  State state_ = kFresh;
  Accumulator<kChannels> output_;
};

}  // namespace kops::cuda::gather
