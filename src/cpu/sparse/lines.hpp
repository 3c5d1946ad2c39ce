// Questions about a layout that the sparse kernels and attention both ask.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/layout_plan.hpp"

namespace kops::cpu {

/// The elements that a head stores, on average.
inline double stored_elements(const LayoutPlan& layout) {
  const double block_elements = static_cast<double>(layout.block_size()) * layout.block_size();
  return block_elements * layout.blocks / std::max(layout.planned_heads, 1);
}

/// Where the blocks of a line lie along it, from place `first` on.
inline std::span<const std::int32_t> blocks_from(const BlockLines& lines, std::int64_t head,
                                                 std::int64_t line, std::int64_t first) {
  const auto [begin, end] = lines.entries(head, static_cast<int>(line));
  return {std::lower_bound(lines.across + begin, lines.across + end, first), lines.across + end};
}

/// Calls visit(chunk) for consecutive chunks of a line's entries, each of at most `size`.
template <class Visit>
void for_each_chunk(BlockLines::Entries entries, std::int64_t size, const Visit& visit) {
  while (entries.size() > 0) {
    const int end = entries.begin + static_cast<int>(std::min<std::int64_t>(size, entries.size()));
    visit(BlockLines::Entries{entries.begin, end});
    entries.begin = end;
  }
}

}  // namespace kops::cpu
