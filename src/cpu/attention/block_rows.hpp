// Moves the rows that belong to a block of queries between a caller's tensors and tiles.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/attention/tasks.hpp"
#include "cpu/operands.hpp"

namespace kops::cpu {

/// The [query, channel] matrix of the block's head `h`, in a tensor that is indexed as q is.
inline Strided<2> query_rows(const Strided<4>& tensor, const QueryBlock& block, std::int64_t h) {
  return head_rows(tensor, block.sequence, block.first_row(), block.first_head + h);
}

/// The [query, key] matrix of one head of a bias, a mask or dbias, from a given entry on.
inline Strided<2> score_rows(const Strided<4>& term, std::int64_t sequence, std::int64_t head,
                             std::int64_t i, std::int64_t j) {
  return {term.at(sequence, head, i, j), term.dtype, {term.stride[2], term.stride[3]}, true};
}

/// The rows of a [pair, any] tile that belong to the block's head `h`.
template <class T>
Tile<T> head_part(Tile<T> pairs, const QueryBlock& block, std::int64_t h) {
  return pairs.row_range(h * block.rows, block.rows);
}

/// Fills the first rows of a [pair, channel] tile, and returns those.
template <class T>
Tile<T> load_queries(Tile<T> to, const Strided<4>& tensor, const QueryBlock& block) {
  for (std::int64_t h = 0; h < block.heads; ++h) {
    simd<T>().load(head_part(to, block, h), query_rows(tensor, block, h));
  }
  return to.row_range(0, block.size());
}

template <class T>
void store_queries(const Strided<4>& tensor, const QueryBlock& block, Tile<T> from) {
  for (std::int64_t h = 0; h < block.heads; ++h) {
    simd<T>().store(query_rows(tensor, block, h), head_part(from, block, h));
  }
}

/// Fills the first rows of a [key, channel] tile with some keys of k or v, and returns those.
template <class T>
Tile<T> load_keys(Tile<T> to, const AttentionProblem& problem, const Strided<4>& tensor,
                  const QueryBlock& block, RowRange keys) {
  for (std::int64_t done = 0, run = 0; done < keys.length; done += run) {
    const KeySlot slot = problem.key_slot(block.sequence, block.keys, keys.start + done);
    run = keys.length - done;
    if (problem.page_table) run = std::min(run, problem.page_size - slot.row);
    simd<T>().load(to.row_range(done, run), head_rows(tensor, slot.entry, slot.row, block.kv_head));
  }
  return to.row_range(0, keys.length);
}

}  // namespace kops::cpu
