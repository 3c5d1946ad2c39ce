// Turns grids into the arrays of a LayoutPlan, all in one run of words.
#pragma once

#include <vector>

#include "core/layout_plan.hpp"
#include "layout/bit_matrix.hpp"

namespace kops::layout {

class PlannedWords {
 public:
  /// `heads` has at least one grid, and all have one shape. A single grid serves every head.
  PlannedWords(const std::vector<BitMatrix>& heads, int block_size);

  [[nodiscard]] std::span<const std::int32_t> words() const { return words_; }

  /// The plan over a copy of words() at `origin`. It does not yet point to itself or to the host's.
  [[nodiscard]] LayoutPlan plan_at(const std::int32_t* origin) const;

 private:
  struct GroupOffsets {
    std::size_t groups = 0, steps = 0, masks = 0, places = 0;
  };
  struct WalkOffsets {
    std::size_t starts = 0, across = 0;
    std::array<GroupOffsets, 2> groupings;
  };

  /// Appends `count` words, aligned for any of the plan's types, and returns where they start.
  std::size_t append(std::size_t count, std::int32_t value = 0);

  void plan_grid(const std::vector<BitMatrix>& heads, int block_size);
  void plan_walk(const std::vector<BitMatrix>& heads, LayoutWalk& walk, WalkOffsets& offsets);
  void plan_lines(const std::vector<BitMatrix>& heads, BlockLines& lines, WalkOffsets& offsets);
  void plan_groups(const std::vector<BitMatrix>& heads, StripGroups& grouping,
                   GroupOffsets& offsets);
  void plan_stored_places();

  [[nodiscard]] int block_size() const { return 1 << counts_.grid.shift; }

  std::vector<std::int32_t> words_;
  /// The plan without its pointers.
  LayoutPlan counts_;
  std::size_t bits_ = 0, stored_ = 0;
  WalkOffsets by_row_, by_column_;
};

}  // namespace kops::layout
