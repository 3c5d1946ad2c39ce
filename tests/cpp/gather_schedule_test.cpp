// The index arithmetic of block-sparse attention on the GPU, against brute force on the host.
#include "cuda/attention/gather_schedule.hpp"

#include <gtest/gtest.h>

#include <limits>
#include <set>
#include <vector>

#include "support/text.hpp"

namespace kops_test {
namespace {

namespace gather = kops::cuda::gather;

TEST(GatherSchedule, ADivisorIsExact) {
  constexpr int kLargest = std::numeric_limits<int>::max();
  for (const int value : {1, 2, 3, 7, 12, 641, 65535, 65536, 65537, (1 << 30) + 1, kLargest}) {
    const kops::cuda::Divisor divisor(value);
    const int last_multiple = kLargest / value * value;
    for (const int dividend :
         {0, 1, value - 1, value, last_multiple - 1, last_multiple, kLargest}) {
      EXPECT_EQ(dividend / divisor, dividend / value) << dividend << " by " << value;
      EXPECT_EQ(dividend % divisor, dividend % value) << dividend << " by " << value;
    }
  }
}

TEST(GatherSchedule, BlocksTakeEachMatrixsItemsOnceAndInOrder) {
  for (const int matrices : {1, 5, 12}) {
    for (const int cohort : {1, 4, 5, 12}) {
      SCOPED_TRACE(text(matrices, " matrices in cohorts of ", cohort));
      constexpr int kItems = 7;
      const gather::BlockOrder order(matrices, kItems, cohort);
      std::vector<int> next_item(matrices);
      for (int block = 0; block < order.blocks(); ++block) {
        const auto [matrix, item] = order[block];
        if (matrix >= matrices) continue;
        EXPECT_EQ(item, next_item[matrix]++);
      }
      EXPECT_EQ(next_item, std::vector<int>(matrices, kItems));
    }
  }
}

/// Two heads of four groups.
class TwoHeads : public testing::Test {
 protected:
  static constexpr int kHeads = 2;

  TwoHeads() {
    for (const int steps : {100, 9, 9, 0, 40, 35, 30, 1}) {
      groups_.push_back({.first_step = 0, .step_count = steps, .members = {}});
    }
    grouping_ = {
        .height = 4, .count = 4, .head_groups = 4, .longest = 100, .groups = groups_.data()};
  }

  std::vector<kops::Group> groups_;
  kops::StripGroups grouping_;
};

TEST_F(TwoHeads, PiecesGrowUntilTheyFitTheirRoom) {
  const gather::Cutting roomy = gather::cut_groups(grouping_, kHeads, 10, 30);
  EXPECT_EQ(roomy.piece_steps, 10);
  EXPECT_EQ(roomy.long_groups, 3);

  const gather::Cutting tight = gather::cut_groups(grouping_, kHeads, 10, 4);
  EXPECT_EQ(tight.long_groups, 1);
  EXPECT_GE(4 * tight.piece_steps, 100);

  EXPECT_EQ(gather::cut_groups(grouping_, kHeads, 10, 0).long_groups, 0);
  EXPECT_EQ(gather::cut_groups(grouping_, kHeads, 100, 30).long_groups, 0);
}

TEST_F(TwoHeads, EveryPieceHasAnItemAndRowsOfItsOwn) {
  for (const int piece_steps : {8, 33, 100}) {
    const gather::Schedule schedule(grouping_,
                                    gather::cut_groups(grouping_, kHeads, piece_steps, 99));
    std::set<std::int64_t> rows;
    for (int head = 0; head < kHeads; ++head) {
      for (int rank = 0; rank < grouping_.count; ++rank) {
        const int steps = grouping_.group(head, rank).step_count;
        const int pieces = schedule.pieces(rank, steps);
        EXPECT_LE(steps, pieces * piece_steps);
        for (int item = schedule.first_item(rank); item < schedule.first_item(rank) + pieces;
             ++item) {
          EXPECT_LT(item, schedule.items);
          EXPECT_EQ(schedule.rank_of(item), rank);
          EXPECT_TRUE(pieces == 1 || schedule.is_partial(item));
          if (!schedule.is_partial(item)) continue;
          EXPECT_TRUE(rows.insert(schedule.partial_row(head, item, 0)).second);
          EXPECT_LT(schedule.partial_row(head, item, 3), schedule.partial_row(kHeads, 0, 0));
        }
      }
    }
  }
}

}  // namespace
}  // namespace kops_test
