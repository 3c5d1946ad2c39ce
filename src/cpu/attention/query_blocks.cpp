#include "cpu/attention/query_blocks.hpp"

#include <algorithm>

#include "cpu/sparse/lines.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

QueryBlocks::Split QueryBlocks::split(std::int64_t length) const {
  const std::int64_t group = group_size(problem);
  // Heads that share a layout fill a block better than the queries of several block rows do.
  const std::int64_t most_rows =
      heads_alike(problem) == 1 ? capacity_ : rows_alike(problem, capacity_);
  const std::int64_t rows = std::clamp<std::int64_t>(length, 1, most_rows);
  const std::int64_t heads = std::clamp<std::int64_t>(kSlicePairs / rows, 1, heads_alike(problem));
  return {rows, heads, ceil_div(length, rows), ceil_div(group, heads)};
}

std::int64_t QueryBlocks::fewest() const {
  if (!problem.queries.uniform()) return problem.kv_heads;
  const Split parts = split(problem.queries[0].length);
  return problem.batch * problem.kv_heads * parts.head_blocks * parts.row_blocks;
}

std::int64_t QueryBlocks::index(std::int64_t* ends) {
  ends_ = ends;
  std::int64_t count = 0;
  for (std::int64_t b = 0; b < problem.batch; ++b) {
    const Split parts = split(problem.queries[b].length);
    count += problem.kv_heads * parts.head_blocks * parts.row_blocks;
    ends[b] = count;
  }
  return count;
}

QueryBlock QueryBlocks::operator[](std::int64_t number) const {
  QueryBlock block;
  block.sequence = std::upper_bound(ends_, ends_ + problem.batch, number) - ends_;
  block.queries = problem.queries[block.sequence];
  block.keys = problem.keys[block.sequence];

  // Counting down starts with a head's last queries, which under a causal mask take the longest.
  const std::int64_t local = ends_[block.sequence] - 1 - number;
  const Split parts = split(block.queries.length);
  block.first_query = local % parts.row_blocks * parts.rows;
  block.rows = std::min(parts.rows, block.queries.length - block.first_query);

  const std::int64_t group = group_size(problem);
  const std::int64_t within_group = local / parts.row_blocks % parts.head_blocks * parts.heads;
  block.kv_head = local / parts.row_blocks / parts.head_blocks;
  block.first_head = block.kv_head * group + within_group;
  block.heads = std::min(parts.heads, group - within_group);
  return block;
}

RowRange QueryBlocks::using_keys(std::int64_t sequence, std::int64_t kv_head) const {
  const Split parts = split(problem.queries[sequence].length);
  const std::int64_t count = parts.head_blocks * parts.row_blocks;
  return {ends_[sequence] - (kv_head + 1) * count, count};
}

double multiply_adds(const AttentionProblem& problem) {
  const double pairs = static_cast<double>(problem.queries.expected_length) * problem.heads;
  auto keys = static_cast<double>(problem.keys.expected_length);
  if (const LayoutPlan* layout = problem.layout.plan) {
    const double rows = static_cast<double>(layout->by_row.lines.count) * layout->block_size();
    keys = std::min(keys, stored_elements(*layout) / std::max(rows, 1.0));
  }
  return static_cast<double>(problem.batch) *
         std::max<double>(pairs, kWidestVector * problem.kv_heads) * (keys + 1) *
         (problem.head_size + problem.value_size + 1);
}

}  // namespace kops::cpu
