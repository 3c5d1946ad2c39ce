#pragma once

#include "core/attention_problem.hpp"

namespace kops {

/// Copies row i of sequence b of `k` and `v` to position cache_lens[b] + i of that sequence's
/// cache. All four share one float type. `batch` is not zero, and one of `k` and `v` has elements.
struct AppendProblem {
  std::int64_t batch = 0, heads = 0, head_size = 0, value_size = 0;
  /// [entry, row, head, channel]. An entry of a paged cache is a page.
  Strided<4> k, v, k_cache, v_cache;
  /// Where the new rows lie in `k` and `v`.
  Sequences rows;
  Strided<1> cache_lens;
  /// The positions that a sequence's cache has.
  std::int64_t capacity = 0;
  Strided<2> page_table;
  std::int64_t page_size = 0, page_count = 0;

  /// Where new row `i` of sequence `b` goes. The entry is negative when the position or its page is
  /// out of range: such a row is left out, since clamping would overwrite another.
  [[nodiscard]] KOPS_HOST_DEVICE KeySlot destination(std::int64_t b, std::int64_t i) const {
    const std::int64_t length = load_index(cache_lens.at(b), cache_lens.dtype);
    if (length < 0 || length >= capacity - i) return {-1, 0};
    const std::int64_t position = length + i;
    if (!page_table) return {b, position};
    const std::int64_t page = load_index(page_table.at(b, position / page_size), page_table.dtype);
    return {page < page_count ? page : -1, position % page_size};
  }

  auto outputs() { return std::array{&k_cache.data, &v_cache.data}; }
};

}  // namespace kops
