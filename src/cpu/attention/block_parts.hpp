// Walks a block of queries over its keys, so that little is computed that no query sees.
//
// Wide tiles are the fastest, but at the edge of a window or in a layout's small blocks most of a
// wide tile is hidden. So the block is halved again and again, down to *leaves* of a few queries.
// Each part meets the keys that all its leaves see, unless a larger part has met them already.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "cpu/attention/key_tile.hpp"

namespace kops::cpu {

class BlockParts {
 public:
  /// Only the `wanted` keys are walked, in tiles of at most `capacity`.
  BlockParts(const AttentionProblem& problem, const QueryBlock& block, RowRange wanted,
             std::int64_t capacity)
      : problem_(problem),
        block_(block),
        wanted_(wanted),
        capacity_(capacity),
        // The pairs of a part must be neighbours.
        leaf_rows_(block.heads > 1 ? block.rows : rows_alike(problem, kWindowLeafRows)) {}

  /// Calls visit(the block or a part of it, a tile of keys, the next tile or an empty one).
  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    QueryBlock waiting_part;
    KeyTile waiting;
    walk(block_, SharedKeys{}, [&](const QueryBlock& part, const KeyTile& keys) {
      if (waiting.size() > 0) visit(waiting_part, waiting, keys);
      waiting_part = part;
      waiting = keys;
    });
    if (waiting.size() > 0) visit(waiting_part, waiting, KeyTile{});
  }

 private:
  /// Narrower leaves would lose more in the products than they save.
  static constexpr std::int64_t kWindowLeafRows = 2 * kWidestVector;

  /// The keys that every leaf of a part sees.
  struct SharedKeys {
    RowRange queries;
    /// By the window alone.
    RowRange keys;
  };

  template <class Visit>
  void walk(const QueryBlock& part, const SharedKeys& met, const Visit& visit) const {
    const SharedKeys shared = shared_by(part);
    gather_tiles(
        capacity_, [&](const auto& add) { add_difference(part, shared, met, add); },
        [&](const KeyTile& keys) { visit(part, keys); });
    if (part.rows <= leaf_rows_) return;

    const auto half = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(part.rows - 1));
    for_each_part(part, half, [&](const QueryBlock& smaller) { walk(smaller, shared, visit); });
  }

  [[nodiscard]] SharedKeys shared_by(const QueryBlock& part) const {
    RowRange keys = wanted_;
    for_each_part(part, leaf_rows_, [&](const QueryBlock& leaf) {
      keys = overlap(keys, leaf.visible_keys(problem_));
    });
    return {{part.first_query, part.rows}, keys};
  }

  /// Those of some keys that are shared. Under a layout they must lie in one block column.
  [[nodiscard]] RowRange among(const SharedKeys& shared, RowRange keys) const {
    for (std::int64_t i = shared.queries.start; i < end_of(shared.queries); i += leaf_rows_) {
      if (!problem_.layout.keeps(block_.first_head, i, keys.start)) return {};
    }
    return overlap(keys, shared.keys);
  }

  /// Passes add() the keys that are `shared` but not `met`, which are among them.
  template <class Add>
  void add_difference(const QueryBlock& part, const SharedKeys& shared, const SharedKeys& met,
                      const Add& add) const {
    for_each_visible(problem_, part, shared.keys, [&](RowRange keys) {
      const RowRange old = among(met, keys);
      if (old.length == 0) return add(among(shared, keys));
      add(RowRange{keys.start, old.start - keys.start});
      add(RowRange{end_of(old), end_of(keys) - end_of(old)});
    });
  }

  const AttentionProblem& problem_;
  const QueryBlock& block_;
  RowRange wanted_;
  std::int64_t capacity_, leaf_rows_;
};

}  // namespace kops::cpu
