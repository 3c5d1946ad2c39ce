// The promises of core/layout_plan.hpp, against brute force over the grid.
#include "layout/planner.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "calls/pattern.hpp"
#include "support/random.hpp"

namespace kops_test {
namespace {

using kops::BlockLines;
using kops::Group;
using kops::kNoStrip;
using kops::kStripRows;
using kops::LayoutPlan;
using kops::LayoutWalk;
using kops::Step;
using kops::StripGroups;
using kops::layout::BitMatrix;
using kops::layout::PlannedWords;

PlannedWords plan_words(const Pattern& pattern) {
  const BitMatrix zeros(static_cast<int>(pattern.rows()), static_cast<int>(pattern.columns()));
  std::vector<BitMatrix> heads(pattern.heads_or(1), zeros);
  for (std::int64_t head = 0; head < std::ssize(heads); ++head) {
    for (int row = 0; row < pattern.rows(); ++row) {
      for (int column = 0; column < pattern.columns(); ++column) {
        const kops::layout::Word bit = pattern.has_block(head, row, column) ? 1 : 0;
        heads[head].word(row, column) |= bit << (column % kops::layout::kWordBits);
      }
    }
  }
  return {heads, static_cast<int>(pattern.block_size)};
}

/// The plan as a device has it: over a copy of the words, with the original gone.
struct CopiedPlan {
  explicit CopiedPlan(const Pattern& pattern) {
    const PlannedWords planned = plan_words(pattern);
    words.assign(planned.words().begin(), planned.words().end());
    plan = planned.plan_at(words.data());
    plan.grid.plan = &plan;
  }

  std::vector<std::int32_t> words;
  LayoutPlan plan;
};

/// A shared plan must serve any head.
constexpr std::int64_t kSharingHeads = 2;

class WalkChecker {
 public:
  WalkChecker(const Pattern& pattern, bool by_column)
      : pattern_(pattern),
        by_column_(by_column),
        heads_(pattern.heads_or(kSharingHeads)),
        count_(by_column ? pattern.columns() : pattern.rows()),
        width_(by_column ? pattern.rows() : pattern.columns()),
        block_strips_(pattern.block_size / kStripRows) {
    std::int64_t stored = 0;
    for (std::int64_t cell = 0; cell < heads_ * count_ * width_; ++cell) {
      storage_.push_back(pattern.cells[cell % pattern.cells.size()] != 0 ? stored++ : kAbsent);
    }
  }

  void check(const LayoutWalk& walk) const {
    SCOPED_TRACE(by_column_ ? "by column" : "by row");
    check_extents(walk.lines);
    check_entries(walk.lines);
    for (const int rows : {64, 128}) {
      SCOPED_TRACE(text("groups of ", rows, " rows"));
      const StripGroups& grouping = walk.groups_of(rows);
      ASSERT_EQ(grouping.height * kStripRows, rows);
      check_totals(grouping);
      for (std::int64_t head = 0; head < heads_; ++head) {
        check_head(grouping, head);
      }
    }
  }

 private:
  static constexpr std::int64_t kAbsent = -1;

  [[nodiscard]] std::int64_t stored_at(std::int64_t head, std::int64_t line,
                                       std::int64_t across) const {
    const std::int64_t cell = by_column_ ? across * count_ + line : line * width_ + across;
    return storage_.at(head * count_ * width_ + cell);
  }

  [[nodiscard]] bool strips_meet(std::int64_t head, int member, int strip) const {
    return member != kNoStrip && strip != kNoStrip &&
           stored_at(head, member / block_strips_, strip / block_strips_) != kAbsent;
  }

  void check_extents(const BlockLines& lines) const {
    EXPECT_EQ(lines.block_size, pattern_.block_size);
    EXPECT_EQ(lines.count, count_);
    EXPECT_EQ(lines.width, width_);
    EXPECT_EQ(lines.repeated_blocks, pattern_.shared() ? pattern_.ones() : 0);
    EXPECT_EQ(lines.head_lines, pattern_.shared() ? 0 : count_);
    EXPECT_EQ(lines.stored != nullptr, by_column_);
  }

  void check_entries(const BlockLines& lines) const {
    int longest = 0;
    for (std::int64_t head = 0; head < heads_; ++head) {
      for (int line = 0; line < count_; ++line) {
        Shape expected;
        for (std::int64_t across = 0; across < width_; ++across) {
          const std::int64_t stored = stored_at(head, line, across);
          if (stored != kAbsent) expected.insert(expected.end(), {across, stored});
        }
        Shape found;
        const BlockLines::Entries entries = lines.entries(head, line);
        for (int entry = entries.begin; entry < entries.end; ++entry) {
          found.insert(found.end(), {lines.across[entry], lines.block_index(head, entry)});
        }
        ASSERT_EQ(found, expected) << "places and indices in head " << head << ", line " << line;
        longest = std::max(longest, entries.size());
      }
    }
    EXPECT_EQ(lines.longest, longest);
  }

  void check_totals(const StripGroups& grouping) const {
    ASSERT_EQ(grouping.count, (count_ * block_strips_ + grouping.height - 1) / grouping.height);
    ASSERT_EQ(grouping.head_groups, pattern_.shared() ? 0 : grouping.count);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(grouping.steps) % alignof(Step), 0U);
    int steps = 0;
    int longest = 0;
    for (std::int64_t i = 0; i < pattern_.heads_or(1) * grouping.count; ++i) {
      ASSERT_EQ(grouping.groups[i].first_step, steps);
      steps += grouping.groups[i].step_count;
      longest = std::max(longest, grouping.groups[i].step_count);
    }
    EXPECT_EQ(grouping.step_count, steps);
    EXPECT_EQ(grouping.longest, longest);
  }

  void check_head(const StripGroups& grouping, std::int64_t head) const {
    std::vector<int> memberships(count_ * block_strips_);
    for (int rank = 0; rank < grouping.count && !testing::Test::HasFailure(); ++rank) {
      SCOPED_TRACE(text("head ", head, ", rank ", rank));
      const Group& group = grouping.group(head, rank);
      EXPECT_LE(group.step_count, grouping.group(head, std::max(rank - 1, 0)).step_count);
      const int members = count_members(group, grouping.height);
      for (int member = 0; member < members; ++member) {
        ++memberships.at(group.members[member]);
        EXPECT_EQ(grouping.place(head, group.members[member]), rank * grouping.height + member);
      }
      check_steps(grouping, head, group);
    }
    EXPECT_EQ(memberships, std::vector(memberships.size(), 1));
  }

  /// Checks that unused places come last, and that the strips of a line are neighbours, in order.
  [[nodiscard]] int count_members(const Group& group, int height) const {
    const int* end = std::ranges::find(group.members, kNoStrip);
    const int members = static_cast<int>(end - group.members);
    const int run = std::min(static_cast<int>(block_strips_), height);
    EXPECT_TRUE(members > 0 && members <= height && members % run == 0) << members << " members";
    EXPECT_EQ(std::ranges::count(group.members, kNoStrip), Group::kMaxMembers - members);
    for (int member = 0; member < members; ++member) {
      EXPECT_EQ(group.members[member],
                group.members[member - member % run] / run * run + member % run);
    }
    return members;
  }

  /// Just the strips that some member needs, ascending, in whole steps.
  [[nodiscard]] std::vector<int> strips_needed(std::int64_t head, const Group& group) const {
    std::vector<int> strips;
    for (int strip = 0; strip < width_ * block_strips_; ++strip) {
      const auto needs = [&](int member) { return strips_meet(head, member, strip); };
      if (std::ranges::any_of(group.members, needs)) strips.push_back(strip);
    }
    strips.resize((strips.size() + Step::kSlots - 1) / Step::kSlots * Step::kSlots, kNoStrip);
    return strips;
  }

  void check_steps(const StripGroups& grouping, std::int64_t head, const Group& group) const {
    std::vector<int> strips;
    for (int step = group.first_step; step < group.first_step + group.step_count; ++step) {
      const auto& slots = grouping.steps[step].strips;
      strips.insert(strips.end(), std::begin(slots), std::end(slots));
      std::uint32_t mask = 0;
      for (int bit = 0; bit < Group::kMaxMembers * Step::kSlots; ++bit) {
        if (strips_meet(head, group.members[bit / Step::kSlots], slots[bit % Step::kSlots])) {
          mask |= 1U << bit;
        }
      }
      ASSERT_EQ(grouping.masks[step], mask) << "step " << step;
    }
    EXPECT_EQ(strips, strips_needed(head, group));
  }

  const Pattern& pattern_;
  bool by_column_;
  std::int64_t heads_, count_, width_, block_strips_;
  /// [head, row, column]: the block's index in a sparse tensor.
  Shape storage_;
};

void check_grid(const Pattern& pattern, const kops::BlockGrid& grid) {
  const std::int64_t size = pattern.block_size;
  for (std::int64_t head = 0; head < pattern.heads_or(kSharingHeads); ++head) {
    for (std::int64_t cell = 0; cell < pattern.rows() * pattern.columns(); ++cell) {
      const std::int64_t row = cell / pattern.columns();
      const std::int64_t column = cell % pattern.columns();
      const bool kept = pattern.has_block(head, row, column);
      ASSERT_EQ(grid.has_block(head, row, column), kept) << listed({head, row, column});
      ASSERT_EQ(grid.keeps(head, row * size, (column + 1) * size - 1), kept);
    }
  }
}

void check_plan(const Pattern& pattern) {
  if (testing::Test::HasFailure()) return;
  SCOPED_TRACE(pattern.description());
  const CopiedPlan copy(pattern);
  EXPECT_EQ(copy.plan.planned_heads, pattern.heads_or(1));
  EXPECT_EQ(copy.plan.blocks, pattern.ones());
  check_grid(pattern, copy.plan.grid);
  WalkChecker(pattern, false).check(copy.plan.by_row);
  WalkChecker(pattern, true).check(copy.plan.by_column);
}

TEST(Planner, RandomGrids) {
  for (int seed = 0; seed < 80; ++seed) {
    Random random(seed);
    Shape shape{random.between(1, 20), random.between(1, 20)};
    if (random.one_in(2)) shape.insert(shape.begin(), random.between(2, 3));
    check_plan(random_pattern(kBlockSizes[seed % 4], shape, random.pick({0.05, 0.3, 0.9}), seed));
  }
}

TEST(Planner, LinesAroundWordEdges) {
  for (const std::int64_t block_size : kBlockSizes) {
    for (const int length : {31, 32, 33, 63, 64, 65, 129}) {
      check_plan(random_pattern(block_size, {2, 3, length}, 0.3));
    }
  }
  check_plan(random_pattern(16, {150, 140}, 0.1));
}

TEST(Planner, RegularGrids) {
  for (const std::int64_t block_size : kBlockSizes) {
    for (const Shape& shape : {Shape{1, 1}, Shape{18, 13}, Shape{3, 9, 17}}) {
      check_plan(full_pattern(block_size, shape));
      check_plan(gapped_pattern(block_size, shape));
      check_plan(global_pattern(block_size, shape));
      check_plan(strided_pattern(block_size, shape, 4));
    }
  }
}

TEST(Planner, EmptyGrids) {
  for (const std::int64_t block_size : kBlockSizes) {
    for (const Shape& shape :
         {Shape{5, 3}, Shape{2, 5, 3}, Shape{0, 3}, Shape{5, 0}, Shape{0, 0}}) {
      check_plan(empty_pattern(block_size, shape));
    }
  }
}

/// The lowest over both directions and both heights.
double least_fill(const Pattern& pattern) {
  const CopiedPlan copy(pattern);
  std::set<double> fills;
  for (const LayoutWalk& walk : {copy.plan.by_row, copy.plan.by_column}) {
    for (const StripGroups& grouping : walk.groupings) {
      fills.insert(copy.plan.fill(grouping));
    }
  }
  return *fills.begin();
}

TEST(Planner, FillIsTheShareOfProductsThatIsWanted) {
  EXPECT_EQ(least_fill(full_pattern(16, {2, 16, 8})), 1);
  EXPECT_EQ(least_fill(empty_pattern(16, {16, 8})), 1);
  EXPECT_EQ(least_fill(random_pattern(128, {9, 9})), 1);
  // A diagonal: each of 8 members needs one of the 8 strips.
  EXPECT_EQ(least_fill(strided_pattern(16, {16, 16}, 16)), 0.125);
}

TEST(Planner, GathersStridedLinesInBothDirections) {
  for (const std::int64_t block_size : {16, 32, 64}) {
    for (const int period : {2, 3, 4, 8}) {
      // Neighbouring lines have nothing in common.
      const Pattern pattern = strided_pattern(block_size, {2, 192, 384}, period);
      EXPECT_GE(least_fill(pattern), 0.9) << pattern.description() << ", period " << period;
    }
  }
}

TEST(Planner, GathersTheGlobalColumnsOfAFixedLayout) {
  const auto keeps = [](auto, auto row, auto column) {
    return row / 4 == column / 4 || column % 4 == 3;
  };
  EXPECT_GE(least_fill(pattern_where(16, {256, 256}, keeps)), 0.85);
}

}  // namespace
}  // namespace kops_test
