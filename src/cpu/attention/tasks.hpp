// Divides the queries of every batch form into tasks.
#pragma once

#include <cstdint>

#include "core/attention_problem.hpp"

namespace kops::cpu {

/// Consecutive queries of one sequence, for consecutive heads that share a key head.
struct QueryBlock {
  std::int64_t sequence = 0;
  /// The whole sequence's rows.
  RowRange queries, keys;
  std::int64_t kv_head = 0;
  std::int64_t first_head = 0, heads = 0;
  /// Counted within the sequence.
  std::int64_t first_query = 0, rows = 0;

  [[nodiscard]] std::int64_t size() const { return heads * rows; }
};

/// Numbers the blocks of at most `capacity` (head, query) pairs. A short sequence fills its blocks
/// with heads, so that decoding reads each key once for a whole group.
class QueryBlocks {
 public:
  /// Reads no tensor until index() is called.
  QueryBlocks(const AttentionProblem& attention, std::int64_t capacity)
      : problem(attention), capacity_(capacity) {}

  /// Reads the sequences' lengths and returns the number of blocks. `ends` has room for one value
  /// a sequence, and must outlive this.
  std::int64_t index(std::int64_t* ends);

  QueryBlock operator[](std::int64_t number) const;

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

/// Gives the rows of a batched `out` that lie outside their sequence zeros, and an lse of -inf.
void clear_padded_queries(const AttentionProblem& problem, std::int64_t workers);

}  // namespace kops::cpu
