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

/// Fills the first rows of a [key, channel] tile with some keys of k or v, and returns those.
template <class T>
Tile<T> load_keys(Tile<T> to, const AttentionProblem& problem, const Strided<4>& tensor,
                  const QueryBlock& block, const KeyTile& keys) {
  for (const KeyTile::Run& run : keys.runs()) {
    for (std::int64_t done = 0, count = 0; done < run.keys.length; done += count) {
      const KeySlot slot = problem.key_slot(block.sequence, block.keys, run.keys.start + done);
      count = run.keys.length - done;
      if (problem.page_table) count = std::min(count, problem.page_size - slot.row);
      simd<T>().load(to.row_range(run.row + done, count),
                     head_rows(tensor, slot.entry, slot.row, block.kv_head));
    }
  }
  return to.row_range(0, keys.size());
}

/// The reverse, for keys that are not paged.
template <class T>
void store_keys(const Strided<4>& tensor, const QueryBlock& block, const KeyTile& keys,
                Tile<T> from) {
  for (const KeyTile::Run& run : keys.runs()) {
    const std::int64_t row = block.keys.start + run.keys.start;
    simd<T>().store(head_rows(tensor, block.sequence, row, block.kv_head), run.of(from));
  }
}

}  // namespace kops::cpu
