// Decides which lines of a layout are worked on together.
#pragma once

#include <array>
#include <vector>

#include "core/layout_plan.hpp"
#include "layout/bit_matrix.hpp"

namespace kops::layout {

struct Team {
  std::array<int, Group::kMaxMembers> lines{};
  int size = 0;
  /// The positions at which any of its lines has a block.
  int reach = 0;

  [[nodiscard]] std::span<const int> members() const { return std::span(lines).first(size); }
};

/// Puts every line into one team of `size`, so that the reaches add up to little. Only one team may
/// be short. Those that reach furthest come first.
std::vector<Team> form_teams(const BitMatrix& grid, int size);

/// The positions at which any of the team's lines has a block.
void unite(const BitMatrix& grid, const Team& team, std::vector<Word>& united);

}  // namespace kops::layout
