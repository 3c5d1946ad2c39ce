// How one pass of block-sparse attention is cut into items, one for each block of the grid. Pure
// index arithmetic, for the host too.
//
// An item is a group of strips (core/layout_plan.hpp) of one head, or one piece of a long group's
// steps. Pieces leave f32 partial results in the workspace, which a second kernel merges.
#pragma once

#include <algorithm>

#include "core/layout_plan.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/divisor.hpp"

namespace kops::cuda::gather {

/// Which groups are cut up.
struct Cutting {
  /// The most steps in a piece.
  int piece_steps = 1;
  /// The first ranks of every head. Each has room for the pieces of the longest.
  int long_groups = 0;
};

struct Schedule {
  StripGroups grouping;
  Cutting cutting;
  /// The items that each long group is given.
  Divisor piece_slots;
  /// Those of a head, and how many of the first leave partial results.
  int items = 0, partial_items = 0;

  Schedule() = default;
  Schedule(const StripGroups& grouping, Cutting cutting)
      : grouping(grouping),
        cutting(cutting),
        piece_slots(cutting.long_groups > 0 ? ceil_div(grouping.longest, cutting.piece_steps) : 1),
        items(first_item(grouping.count)),
        partial_items(first_item(cutting.long_groups)) {}

  [[nodiscard]] KOPS_HOST_DEVICE int first_item(int rank) const {
    return rank + clamp_to(rank, 0, cutting.long_groups) * (piece_slots.value() - 1);
  }

  [[nodiscard]] KOPS_HOST_DEVICE int rank_of(int item) const {
    const int rank = item - cutting.long_groups * (piece_slots.value() - 1);
    return rank >= cutting.long_groups ? rank : item / piece_slots;
  }

  [[nodiscard]] KOPS_HOST_DEVICE bool is_partial(int item) const { return item < partial_items; }

  /// A long group's other items have nothing to do.
  [[nodiscard]] KOPS_HOST_DEVICE int pieces(int rank, int steps) const {
    return rank < cutting.long_groups && steps > 0 ? ceil_div(steps, cutting.piece_steps) : 1;
  }

  /// Numbers the rows of all partial results. `matrix` counts heads through the batch.
  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t partial_row(std::int64_t matrix, int item,
                                                          int member) const {
    return ((matrix * partial_items + item) * grouping.height + member) * kStripRows;
  }
};

/// The order of the grid's blocks. Matrices go in cohorts whose gathered rows share L2. Within one,
/// all first items come first, since they are the longest. The last cohort is padded.
struct BlockOrder {
  struct Place {
    int matrix, item;
  };

  int matrices = 0;
  Divisor cohort, cohort_blocks;

  BlockOrder() = default;
  BlockOrder(int matrices, int items, int cohort)
      : matrices(matrices), cohort(cohort), cohort_blocks(cohort * items) {}

  [[nodiscard]] std::int64_t blocks() const {
    return std::int64_t{ceil_div(matrices, cohort.value())} * cohort_blocks.value();
  }

  /// The matrix may be one of the padding's.
  KOPS_HOST_DEVICE Place operator[](int block) const {
    const int within = block % cohort_blocks;
    return {block / cohort_blocks * cohort.value() + within % cohort, within / cohort};
  }
};

/// The most groups with more than `steps` that any planned head has. `grouping` is the host's.
inline int count_longer(const StripGroups& grouping, int planned_heads, int steps) {
  std::ptrdiff_t most = 0;
  for (int head = 0; head < planned_heads; ++head) {
    const Group* first = &grouping.group(head, 0);
    const auto longer = [&](const Group& group) { return group.step_count > steps; };
    most = std::max(most, std::partition_point(first, first + grouping.count, longer) - first);
  }
  return static_cast<int>(most);
}

/// Cuts the groups that exceed `piece_steps`, but into no more than `room` pieces for each head.
inline Cutting cut_groups(const StripGroups& grouping, int planned_heads, int piece_steps,
                          std::int64_t room) {
  for (;; piece_steps += ceil_div(piece_steps, 4)) {
    const int long_groups = count_longer(grouping, planned_heads, piece_steps);
    if (long_groups == 0) return {};
    if (std::int64_t{long_groups} * ceil_div(grouping.longest, piece_steps) <= room) {
      return {piece_steps, long_groups};
    }
  }
}

}  // namespace kops::cuda::gather
