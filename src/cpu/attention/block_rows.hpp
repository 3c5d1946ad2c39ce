// Moves the rows that belong to a block of queries between a caller's tensors and tiles.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/attention/key_tile.hpp"
#include "cpu/operands.hpp"

namespace kops::cpu {

/// The [query, channel] matrix of the block's head `h`, in a tensor that is indexed as q is.
inline Strided<2> query_rows(const Strided<4>& tensor, const QueryBlock& block, std::int64_t h) {
  return head_rows(tensor, block.sequence, block.first_row(), block.first_head + h);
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

/// Calls visit(a [key, channel] matrix of k or v, the keys that it holds) for each page that some
/// keys touch, or once if there are no pages.
template <class Visit>
void for_each_key_matrix(const AttentionProblem& problem, const Strided<4>& tensor,
                         const QueryBlock& block, RowRange keys, const Visit& visit) {
  for (std::int64_t key = keys.start, count = 0; key < end_of(keys); key += count) {
    const KeySlot slot = problem.key_slot(block.sequence, block.keys, key);
    count = end_of(keys) - key;
    if (problem.page_table) count = std::min(count, problem.page_size - slot.row);
    visit(head_rows(tensor, slot.entry, slot.row, block.kv_head), RowRange{key, count});
  }
}

/// Fills the first rows of a [key, channel] tile with some keys of k or v, and returns those.
template <class T>
Tile<T> load_keys(Tile<T> to, const AttentionProblem& problem, const Strided<4>& tensor,
                  const QueryBlock& block, const KeyTile& keys) {
  for (const KeyTile::Run& run : keys.runs()) {
    for_each_key_matrix(problem, tensor, block, run.keys, [&](const auto& matrix, RowRange part) {
      simd<T>().load(to.row_range(run.row + part.start - run.keys.start, part.length), matrix);
    });
  }
  return to.row_range(0, keys.size());
}

/// The same keys, only to be read: in place if they are rows of whole vectors at even steps.
template <class T>
Tile<T> view_keys(Tile<T> spare, const AttentionProblem& problem, const Strided<4>& tensor,
                  const QueryBlock& block, const KeyTile& keys) {
  const KeySlot slot = problem.key_slot(block.sequence, block.keys, keys.extent().start);
  const bool spans_pages = problem.page_table && slot.row + keys.size() > problem.page_size;
  if (keys.runs().size() > 1 || spans_pages) return load_keys(spare, problem, tensor, block, keys);
  const Operand<T> rows = view_or_load(head_rows(tensor, slot.entry, slot.row, block.kv_head),
                                       spare.row_range(0, keys.size()));
  return {const_cast<T*>(rows.data), keys.size(), spare.cols, rows.row_stride};
}

/// The reverse of load_keys(), for keys that are not paged.
template <class T>
void store_keys(const Strided<4>& tensor, const QueryBlock& block, const KeyTile& keys,
                Tile<T> from) {
  for (const KeyTile::Run& run : keys.runs()) {
    const std::int64_t row = block.keys.start + run.keys.start;
    simd<T>().store(head_rows(tensor, block.sequence, row, block.kv_head), run.of(from));
  }
}

}  // namespace kops::cpu
