#include "cpu/attention/tasks.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "cpu/plan.hpp"

namespace kops::cpu {
namespace {

void clear_query(const AttentionProblem& problem, std::int64_t entry, std::int64_t row,
                 std::int64_t head) {
  const bool contiguous = problem.out.stride[3] == 1;
  const std::int64_t run = contiguous ? problem.value_size : 1;
  for (std::int64_t channel = 0; channel < problem.value_size; channel += run) {
    std::memset(problem.out.at(entry, row, head, channel), 0, run * size_of(problem.out.dtype));
  }
  if (!problem.lse) return;
  with_float_type(problem.lse.dtype, [&]<class T>(T) {
    const T nothing = -std::numeric_limits<T>::infinity();
    std::memcpy(problem.lse.at(entry, head, row), &nothing, sizeof(T));
  });
}

}  // namespace

QueryBlocks::Split QueryBlocks::split(std::int64_t length) const {
  const std::int64_t group = problem.heads / problem.kv_heads;
  const std::int64_t rows = std::clamp<std::int64_t>(length, 1, capacity_);
  const std::int64_t heads = std::min(group, capacity_ / rows);
  return {rows, heads, ceil_div(length, rows), ceil_div(group, heads)};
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

  const std::int64_t group = problem.heads / problem.kv_heads;
  const std::int64_t within_group = local / parts.row_blocks % parts.head_blocks * parts.heads;
  block.kv_head = local / parts.row_blocks / parts.head_blocks;
  block.first_head = block.kv_head * group + within_group;
  block.heads = std::min(parts.heads, group - within_group);
  return block;
}

void clear_padded_queries(const AttentionProblem& problem, std::int64_t workers) {
  if (problem.queries.packed) return;
  const auto clear_entry = [&](std::int64_t entry, std::int64_t /*worker*/) {
    const auto [start, length] = problem.queries[entry];
    for (std::int64_t row = 0; row < problem.queries.rows; ++row) {
      if (row >= start && row < start + length) continue;
      for (std::int64_t head = 0; head < problem.heads; ++head) {
        clear_query(problem, entry, row, head);
      }
    }
  };
  if (!problem.queries.uniform()) parallel_for(problem.batch, workers, std::cref(clear_entry));
}

}  // namespace kops::cpu
