// The backward pass that sums dk and dv apart from dq.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/attention/backward_pass.hpp"
#include "cpu/attention/block_rows.hpp"

namespace kops::cpu {

/// A task owns a tile of keys, and walks the queries of its group of heads that see any of them.
template <class T>
class KeyPass : BackwardPass<T> {
 public:
  KeyPass(const BackwardWork& work, const Plan& plan, Scratch& scratch)
      : BackwardPass<T>(work, plan, scratch),
        dk_(scratch.tile<T>(plan.rows, forward_.head_size)),
        dv_(scratch.tile<T>(plan.rows, forward_.value_size)) {}

  void operator()(std::int64_t task) {
    const OwnedKeys owned = this->work_.key_owners[task];
    if (owned.keys.size() == 0) return;
    const QueryBlock block = this->block_for(owned.sequence, owned.kv_head);
    const Tile<T> dk = dk_.row_range(0, owned.keys.size());
    const Tile<T> dv = dv_.row_range(0, owned.keys.size());
    clear(dk);
    clear(dv);
    rows_ = {};

    const std::int64_t group = group_size(forward_);
    for_each_piece({owned.kv_head * group, group}, heads_alike(forward_),
                   [&](RowRange heads) { walk_queries(block, heads, owned); });
    scale_by(forward_.scale, dk);
    store_keys(this->problem_.dk, block, owned.keys, dk);
    store_keys(this->problem_.dv, block, owned.keys, dv);
  }

 private:
  using BackwardPass<T>::forward_, BackwardPass<T>::scores_;

  /// For heads that share a layout.
  void walk_queries(QueryBlock block, RowRange all_heads, const OwnedKeys& owned) {
    for (std::int64_t from = 0;; from += block.rows) {
      const RowRange queries = next_queries(forward_, owned, all_heads.start, from);
      if (queries.length == 0) return;
      block.first_query = from = queries.start;
      block.rows = std::min(queries.length, kSlicePairs);
      for_each_piece(all_heads, kSlicePairs / block.rows, [&](RowRange heads) {
        block.first_head = heads.start;
        block.heads = heads.length;
        scores_.start(block);
        if (rows_.k.rows == 0) rows_ = this->fetch(block, owned.keys);
        add_visible(block, owned.keys);
      });
    }
  }

  /// Takes the keys that the block sees in as few stretches of the task's rows as it can.
  void add_visible(const QueryBlock& block, const KeyTile& owned) {
    KeyTile stretch;
    std::int64_t first_row = 0;
    for (const KeyTile::Run& run : owned.runs()) {
      for_each_visible(forward_, block, run.keys, [&](RowRange keys) {
        const std::int64_t row = run.row + keys.start - run.keys.start;
        if (row != first_row + stretch.size()) {
          accumulate(stretch, first_row);
          stretch.clear();
          first_row = row;
        }
        stretch.append(keys);
      });
    }
    accumulate(stretch, first_row);
  }

  void accumulate(const KeyTile& keys, std::int64_t first_row) {
    if (keys.size() == 0) return;
    const auto part = [&](Tile<T> tile) { return tile.row_range(first_row, keys.size()); };
    const auto [weights, gradients] = scores_.compute(part(rows_.k), part(rows_.v), keys);
    scores_.pass_softcap(gradients);
    scores_.add_to_keys(part(dk_), part(dv_), {weights, gradients});
  }

  Tile<T> dk_, dv_;
  /// The task's keys. They have no rows until a query needs them.
  BackwardPass<T>::KeyRows rows_;
};

}  // namespace kops::cpu
