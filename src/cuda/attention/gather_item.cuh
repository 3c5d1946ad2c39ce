// What one warp of a block-sparse pass has to do, and which of its scores are visible.
#pragma once

#include "cuda/attention/gather_tile.cuh"
#include "cuda/ptx/registers.cuh"

namespace kops::cuda::gather {

/// A sequence's rows on one side.
struct Side {
  int start, length;

  __device__ explicit Side(RowRange range)
      : start(static_cast<int>(range.start)), length(static_cast<int>(range.length)) {}
};

/// In a form that lets a plain kernel see that it is the head size.
template <Tiling kTiling>
__device__ __forceinline__ std::int64_t value_size(const AttentionProblem& problem) {
  return kTiling.general ? problem.value_size : problem.head_size;
}

/// An unused place is put past the end of any sequence.
__device__ __forceinline__ int first_row_of(int strip) {
  return strip == kNoStrip ? kMaxRows : strip * kStripRows;
}

template <Tiling kTiling>
class Item {
 public:
  static constexpr bool kOwnsKeys = kTiling.pass == Pass::key_gradients;

  BlockOrder::Place place;
  /// `head` is the first of its query heads.
  int sequence, head, kv_head;
  Side queries, keys;
  /// Of this warp's strip, within the sequence.
  int first_row = 0;
  /// Into the plan's steps, without those that the window or the length hides whole.
  Interval steps;
  /// Those in which they hide nothing from this warp.
  Interval unmasked;
  /// Negative when there is nothing to do.
  int piece = 0;

  __device__ __forceinline__ Item(const Arguments& args, BlockOrder::Place place, int warp)
      : place(place),
        sequence(place.matrix / args.matrices),
        head(place.matrix % args.matrices * args.block_heads),
        kv_head(head / args.sharing),
        queries(args.problem.forward.queries[sequence]),
        keys(args.problem.forward.keys[sequence]) {
    const Schedule& schedule = args.schedule;
    const int rank = schedule.rank_of(place.item);
    const Group& group = schedule.grouping.group(head, rank);
    const int count = __ldg(&group.step_count);
    steps.begin = __ldg(&group.first_step);
    steps.end = steps.begin + count;
    first_row = first_row_of(__ldg(&group.members[warp]));

    if (rank < schedule.cutting.long_groups) {
      const int pieces = schedule.pieces(rank, count);
      const int length = ceil_div(count, pieces);
      piece = place.item - schedule.first_item(rank);
      steps = {steps.begin + min(piece * length, count),
               steps.begin + min((piece + 1) * length, count)};
      if (piece >= pieces) piece = -1;
    }
    unmasked = steps;
    if (args.bounded) trim(args, group);
  }

  [[nodiscard]] __device__ const Side& own() const { return kOwnsKeys ? keys : queries; }
  [[nodiscard]] __device__ const Side& gathered() const { return kOwnsKeys ? queries : keys; }
  /// How many of this warp's rows exist. It may be negative, or more than a strip.
  [[nodiscard]] __device__ int real_rows() const { return own().length - first_row; }

  [[nodiscard]] __device__ __forceinline__ StepTile<kOwnsKeys> tile(const Arguments& args,
                                                                    Visit visit) const {
    return {first_row, own().length, read_step(args, visit.step), visit};
  }

  /// Sets to -inf what the window or the sequence's length hides.
  __device__ __forceinline__ void hide_by_position(const Arguments& args, Scores& scores,
                                                   Visit visit) const {
    if (!visit.masked) return;
    const int row = ptx::anchored(first_row) + row_in_warp(0);
    const Interval seen[2] = {seen_by(args, row, row), seen_by(args, row + 8, row + 8)};
    const Step step = read_step(args, visit.step);
    const auto origin = [&](int column) {
      return step.strips[column / kStripRows] * kStripRows + lane_column();
    };
    scores.for_each([&](float& value, int half, int column) {
      if (column % kStripRows >= seen[half].end - origin(column)) value = -kInfinity<float>;
    });
    if ((kOwnsKeys ? args.window.right : args.window.left) == kNoBound) return;
    scores.for_each([&](float& value, int half, int column) {
      if (column % kStripRows < seen[half].begin - origin(column)) value = -kInfinity<float>;
    });
  }

 private:
  [[nodiscard]] __device__ __forceinline__ static Step read_step(const Arguments& args, int index) {
    const int4 strips = __ldg(reinterpret_cast<const int4*>(args.schedule.grouping.steps) + index);
    return {{strips.x, strips.y, strips.z, strips.w}};
  }

  /// The gathered rows from the first that own row `low` sees to the last that row `high` sees.
  [[nodiscard]] __device__ __forceinline__ Interval seen_by(const Arguments& args, int low,
                                                            int high) const {
    const auto shift =
        static_cast<int>(args.problem.forward.first_position(queries.length, keys.length));
    const auto [left, right] = args.window;
    const int begin = kOwnsKeys ? low - shift - right : low + shift - left;
    const int last = kOwnsKeys ? high - shift + left : high + shift + right;
    return {begin, min(last + 1, gathered().length)};
  }

  /// Steps ascend, so counting those before each bound finds it. Every warp gets the same `steps`.
  __device__ __forceinline__ void trim(const Arguments& args, const Group& group) {
    const int member = first_row_of(__ldg(&group.members[lane_index() % Group::kMaxMembers]));
    const bool real = member < own().length;
    const int lowest = __reduce_min_sync(kAllLanes, real ? member : kMaxRows);
    const int highest = __reduce_max_sync(kAllLanes, real ? member : 0) + kStripRows - 1;
    const Interval touched = seen_by(args, lowest, highest);
    const Interval whole = seen_by(args, first_row + kStripRows - 1, first_row);

    const auto count = [](bool condition) { return __popc(__ballot_sync(kAllLanes, condition)); };
    const Interval all = steps;
    steps = unmasked = {all.begin, all.begin};
#pragma unroll 1
    for (int first = all.begin; first < all.end; first += kWarpSize) {
      const bool inside = first + lane_index() < all.end;
      const Step step = read_step(args, inside ? first + lane_index() : first);
      const int begin = step.strips[0] * kStripRows;
      const int last_strip =
          max(max(step.strips[0], step.strips[1]), max(step.strips[2], step.strips[3]));
      const int end = (last_strip + 1) * kStripRows;
      steps.begin += count(inside && end <= touched.begin);
      steps.end += count(inside && begin < touched.end);
      unmasked.begin += count(inside && begin < whole.begin);
      unmasked.end += count(inside && end <= whole.end);
    }
    if (lowest == kMaxRows) piece = -1;
  }
};

}  // namespace kops::cuda::gather
