// Arithmetic on ranges of queries, keys or heads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/attention_problem.hpp"

namespace kops::cpu {

inline std::int64_t end_of(RowRange range) {
  return range.start + range.length;
}

inline RowRange overlap(RowRange left, RowRange right) {
  const std::int64_t start = std::max(left.start, right.start);
  return {start, std::max<std::int64_t>(std::min(end_of(left), end_of(right)) - start, 0)};
}

/// Calls visit(piece) for consecutive pieces of a range, each at most `size` long.
template <class Visit>
void for_each_piece(RowRange range, std::int64_t size, const Visit& visit) {
  for (std::int64_t start = range.start; start < end_of(range); start += size) {
    visit(RowRange{start, std::min(size, end_of(range) - start)});
  }
}

}  // namespace kops::cpu
