#include "cpu/attention/key_owners.hpp"

#include <algorithm>
#include <utility>

namespace kops::cpu {
namespace {

AttentionProblem keys_as_queries(AttentionProblem problem) {
  std::swap(problem.queries, problem.keys);
  problem.heads = problem.kv_heads;
  problem.layout = {};
  return problem;
}

const StripGroups* column_groups(const AttentionProblem& problem, std::int64_t capacity) {
  if (!problem.layout) return nullptr;
  return &problem.layout.plan->by_column.groups_of(static_cast<int>(capacity));
}

/// The first block row from `first` on that holds any of the keys, or else the number of rows.
std::int64_t next_block_row(const BlockGrid& layout, const KeyTile& keys, std::int64_t head,
                            std::int64_t first) {
  const BlockLines& columns = layout.plan->by_column.lines;
  std::int64_t next = columns.width;
  for (const KeyTile::Run& run : keys.runs()) {
    const std::int64_t last = (end_of(run.keys) - 1) >> layout.shift;
    for (std::int64_t column = run.keys.start >> layout.shift; column <= last; ++column) {
      const auto rows = blocks_from(columns, head, column, first);
      if (!rows.empty()) next = std::min<std::int64_t>(next, rows.front());
      if (next == first) return next;
    }
  }
  return next;
}

}  // namespace

KeyOwners::KeyOwners(const AttentionProblem& problem, std::int64_t capacity)
    : problem_(problem),
      groups_(column_groups(problem, capacity)),
      swapped_(keys_as_queries(problem)),
      blocks_(swapped_, capacity) {}

std::int64_t KeyOwners::index(std::int64_t* ends) {
  if (groups_ == nullptr) return blocks_.index(ends);
  return problem_.batch * problem_.kv_heads * groups_->count;
}

OwnedKeys KeyOwners::operator[](std::int64_t number) const {
  OwnedKeys owned;
  if (groups_ == nullptr) {
    // The first keys come first: under a causal mask they take the longest.
    const QueryBlock block = blocks_[blocks_.count() - 1 - number];
    owned.sequence = block.sequence;
    owned.kv_head = block.kv_head;
    owned.keys.append({block.first_query, block.rows});
    return owned;
  }

  owned.sequence = number / groups_->count / problem_.kv_heads;
  owned.kv_head = number / groups_->count % problem_.kv_heads;
  // Any head's groups cover each key once. The first head's stand for all that share its keys.
  const std::int64_t head = owned.kv_head * group_size(problem_);
  const RowRange all_keys{0, problem_.keys[owned.sequence].length};
  for (const std::int64_t strip :
       groups_->group(head, static_cast<int>(number % groups_->count)).members) {
    if (strip != kNoStrip) owned.keys.append(overlap({strip * kStripRows, kStripRows}, all_keys));
  }
  return owned;
}

RowRange next_queries(const AttentionProblem& problem, const OwnedKeys& owned, std::int64_t head,
                      std::int64_t from) {
  const std::int64_t length = problem.queries[owned.sequence].length;
  const std::int64_t position = problem.first_position(length, problem.keys[owned.sequence].length);
  const RowRange keys = owned.keys.extent();
  const RowRange unclipped{keys.start - problem.window_right - position,
                           keys.length + problem.window_right + problem.window_left};
  const RowRange window = overlap(unclipped, {from, length - from});
  if (!problem.layout || window.length == 0) return window;

  const int shift = problem.layout.shift;
  const std::int64_t row = next_block_row(problem.layout, owned.keys, head, window.start >> shift);
  return overlap({row << shift, std::int64_t{1} << shift}, window);
}

}  // namespace kops::cpu
