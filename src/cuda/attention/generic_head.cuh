// The rows and scores of one query head of one sequence, for the generic attention kernels.
#pragma once

#include "cuda/attention/generic_tiles.cuh"

namespace kops::cuda::generic {

template <class Value>
struct Score {
  /// -inf for a key that the query does not see.
  Value value;
  /// The derivative of the softcap.
  Value slope;
};

struct Head {
  __device__ Head(const AttentionProblem& attention, std::int64_t sequence, std::int64_t query_head)
      : problem(attention),
        b(sequence),
        head(query_head),
        kv_head(head / (problem.heads / problem.kv_heads)),
        queries(problem.queries[b]),
        keys(problem.keys[b]),
        position(problem.first_position(queries.length, keys.length)),
        dropout(problem.dropout.head(b, head)) {}

  [[nodiscard]] __device__ Rows q(std::int64_t first) const {
    return {problem.q, b, head, queries, first, problem.head_size};
  }

  /// Of out or dout.
  [[nodiscard]] __device__ Rows results(const Strided<4>& tensor, std::int64_t first) const {
    return {tensor, b, head, queries, first, problem.value_size};
  }

  [[nodiscard]] __device__ Rows k(std::int64_t first) const {
    return {problem.k, b, kv_head, keys, first, problem.head_size, &problem};
  }

  [[nodiscard]] __device__ Rows v(std::int64_t first) const {
    return {problem.v, b, kv_head, keys, first, problem.value_size, &problem};
  }

  /// The keys that the window shows to the block's queries, which start at `first_query`.
  [[nodiscard]] __device__ RowRange visible_keys(std::int64_t first_query) const {
    const std::int64_t last_query = min(first_query + kOwnedRows, queries.length) - 1;
    return problem.visible_keys(position + first_query, position + last_query, keys.length);
  }

  /// Ends the sequence after those keys, so that no later one is read. Returns the first of them.
  __device__ std::int64_t keep_visible_keys(std::int64_t first_query) {
    const RowRange visible = visible_keys(first_query);
    keys.length = visible.start + visible.length;
    return visible.start;
  }

  /// Whether the layout leaves anything of a tile, which may reach past the sequences' ends.
  [[nodiscard]] __device__ bool has_blocks(RowRange tile_queries, RowRange tile_keys) const {
    const BlockGrid& grid = problem.layout;
    if (!grid) return true;
    const std::int64_t last_i = min(tile_queries.start + tile_queries.length, queries.length) - 1;
    const std::int64_t last_j = min(tile_keys.start + tile_keys.length, keys.length) - 1;
    for (auto row = tile_queries.start >> grid.shift; row <= last_i >> grid.shift; ++row) {
      for (auto column = tile_keys.start >> grid.shift; column <= last_j >> grid.shift; ++column) {
        if (grid.has_block(head, row, column)) return true;
      }
    }
    return false;
  }

  /// Of query `i` and key `j`, which may lie past the ends of their sequences.
  template <class Value>
  [[nodiscard]] __device__ Score<Value> score(Value dot, std::int64_t i, std::int64_t j) const {
    const std::int64_t ahead = j - (position + i);
    if (i >= queries.length || j >= keys.length || ahead > problem.window_right ||
        -ahead > problem.window_left || !problem.layout.keeps(head, i, j) ||
        !keeps(problem.mask, b, head, i, j)) {
      return {-kInfinity<Value>, 0};
    }
    Score<Value> result{static_cast<Value>(problem.scale) * dot, 1};
    if (problem.softcap != 0) {
      // A cap that rounded to zero or infinity would give NaN.
      const auto cap = static_cast<Value>(clamp_to<double>(
          problem.softcap, std::numeric_limits<Value>::min(), std::numeric_limits<Value>::max()));
      const Value ratio = tanh(result.value / cap);
      result = {cap * ratio, 1 - ratio * ratio};
    }
    if (problem.bias) result.value += load<Value>(problem.bias, b, head, i, j);
    if (problem.alibi_slopes) {
      result.value -= load<Value>(problem.alibi_slopes, b, head) * static_cast<Value>(llabs(ahead));
    }
    return result;
  }

  /// What dropout multiplies that pair's weight by.
  template <class Value>
  [[nodiscard]] __device__ Value dropout_factor(std::int64_t i, std::int64_t j) const {
    if (!problem.dropout) return 1;
    return dropout.keeps(dropout.row(i), j) ? static_cast<Value>(problem.dropout.survivor_scale)
                                            : 0;
  }

  const AttentionProblem& problem;
  std::int64_t b, head, kv_head;
  RowRange queries, keys;
  /// Of the sequence's first query.
  std::int64_t position;
  DropoutHead dropout;
};

}  // namespace kops::cuda::generic
