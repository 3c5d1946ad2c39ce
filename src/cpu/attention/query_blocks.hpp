// Divides the queries of every batch form into blocks, which are the tasks of most passes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/attention_problem.hpp"
#include "cpu/attention/row_range.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// The query heads that share a key head.
inline std::int64_t group_size(const AttentionProblem& problem) {
  return problem.heads / problem.kv_heads;
}

/// The most queries of a head that a block of `capacity` pairs may hold. Both limits are powers of
/// two, so blocks cut to this size never straddle two block rows of a layout.
inline std::int64_t rows_alike(const AttentionProblem& problem, std::int64_t capacity) {
  return problem.layout ? std::min(capacity, std::int64_t{1} << problem.layout.shift) : capacity;
}

/// How many consecutive heads share both a key head and a layout.
inline std::int64_t heads_alike(const AttentionProblem& problem) {
  return problem.layout.head_words != 0 ? 1 : group_size(problem);
}

/// Consecutive queries of one sequence, for consecutive heads that share a key head. A layout shows
/// the same keys to all of them, unless there is one head and they straddle its block rows.
struct QueryBlock {
  std::int64_t sequence = 0;
  /// The whole sequence's rows.
  RowRange queries, keys;
  std::int64_t kv_head = 0;
  std::int64_t first_head = 0, heads = 0;
  /// Counted within the sequence.
  std::int64_t first_query = 0, rows = 0;

  [[nodiscard]] std::int64_t size() const { return heads * rows; }
  /// Counted within the batch entry.
  [[nodiscard]] std::int64_t first_row() const { return queries.start + first_query; }

  /// Of the first query among the keys.
  [[nodiscard]] std::int64_t position(const AttentionProblem& problem) const {
    return problem.first_position(queries.length, keys.length) + first_query;
  }

  [[nodiscard]] RowRange all_keys() const { return {0, keys.length}; }

  /// By the window alone.
  [[nodiscard]] RowRange visible_keys(const AttentionProblem& problem) const {
    return problem.visible_keys(position(problem), position(problem) + rows - 1, keys.length);
  }
};

/// Calls visit(part) for consecutive parts of a block, each with at most `rows` of its queries.
template <class Visit>
void for_each_part(const QueryBlock& block, std::int64_t rows, const Visit& visit) {
  QueryBlock part = block;
  for_each_piece({block.first_query, block.rows}, rows, [&](RowRange queries) {
    part.first_query = queries.start;
    part.rows = queries.length;
    visit(part);
  });
}

/// Scores are computed for a *slice* of at most this many pairs at a time, so that they stay in the
/// L1 cache. Only a block of one head may be larger.
constexpr std::int64_t kSlicePairs = 64;

/// Up to this many pairs for each key head would leave most of a vector empty.
constexpr std::int64_t kFewPairs = kWidestVector / 2;

/// Numbers the blocks of at most `capacity` (head, query) pairs. A short sequence, or a layout of
/// small blocks, fills them with heads, so that each key is read once for a whole group.
class QueryBlocks {
 public:
  /// Reads no tensor until index() is called.
  QueryBlocks(const AttentionProblem& attention, std::int64_t capacity)
      : problem(attention), capacity_(capacity) {}

  /// What the shapes alone tell of the number of blocks, if there is any.
  [[nodiscard]] std::int64_t fewest() const;

  static std::int64_t index_bytes(const AttentionProblem& problem) {
    return round_up(problem.batch * std::int64_t{sizeof(std::int64_t)}, kLineBytes);
  }

  /// Reads the sequences' lengths and returns the number of blocks. `ends` has room for
  /// index_bytes(), and must outlive this.
  std::int64_t index(std::int64_t* ends);

  [[nodiscard]] std::int64_t count() const { return ends_[problem.batch - 1]; }

  QueryBlock operator[](std::int64_t number) const;

  /// The numbers of the blocks that use one key head of a sequence.
  [[nodiscard]] RowRange using_keys(std::int64_t sequence, std::int64_t kv_head) const;

  const AttentionProblem& problem;

 private:
  struct Split {
    std::int64_t rows, heads, row_blocks, head_blocks;
  };

  [[nodiscard]] Split split(std::int64_t length) const;

  std::int64_t capacity_;
  /// The number of blocks up to the end of each sequence.
  std::int64_t* ends_ = nullptr;
};

/// A guess at the forward pass's work. A lone query costs as much as a whole vector of them.
double multiply_adds(const AttentionProblem& problem);

}  // namespace kops::cpu
