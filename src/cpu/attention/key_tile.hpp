// Which keys a block of queries meets, and how they are gathered into tiles.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "cpu/attention/query_blocks.hpp"
#include "cpu/sparse/lines.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// The keys that a tile's rows stand for: ascending runs, counted within their sequence. Without a
/// layout there are at most two.
class KeyTile {
 public:
  /// No config may have a larger tile.
  static constexpr std::int64_t kMaxKeys = 256;

  struct Run {
    RowRange keys;
    /// The tile's row for the first of them.
    std::int64_t row;

    template <class T>
    [[nodiscard]] Tile<T> of(Tile<T> tile) const {
      return tile.row_range(row, keys.length);
    }
  };

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::span<const Run> runs() const { return {runs_.data(), count_}; }

  /// From the first key to the last. There must be one.
  [[nodiscard]] RowRange extent() const {
    const std::int64_t start = runs().front().keys.start;
    return {start, end_of(runs().back().keys) - start};
  }

  /// At most kShortRuns runs may hold less than a whole strip.
  void append(RowRange keys) {
    if (keys.length == 0) return;
    if (count_ > 0 && end_of(runs_[count_ - 1].keys) == keys.start) {
      runs_[count_ - 1].keys.length += keys.length;
    } else {
      runs_[count_++] = {keys, size_};
    }
    size_ += keys.length;
  }

  void clear() {
    count_ = 0;
    size_ = 0;
  }

 private:
  /// At either end of a window, and on either side of the keys that BlockParts shares.
  static constexpr std::int64_t kShortRuns = 4;

  std::array<Run, kMaxKeys / kStripRows + kShortRuns> runs_;
  std::size_t count_ = 0;
  std::int64_t size_ = 0;
};

/// Calls visit(keys) for ascending ranges, which hold those of the `wanted` keys that the window
/// shows to any of the block's queries, and the layout to the first.
template <class Visit>
void for_each_visible(const AttentionProblem& problem, const QueryBlock& block, RowRange wanted,
                      const Visit& visit) {
  const RowRange window = overlap(block.visible_keys(problem), wanted);
  if (window.length == 0) return;
  if (!problem.layout) return visit(window);

  const BlockLines& lines = problem.layout.plan->by_row.lines;
  const int shift = problem.layout.shift;
  for (const std::int64_t column :
       blocks_from(lines, block.first_head, block.first_query >> shift, window.start >> shift)) {
    const RowRange keys = overlap({column << shift, lines.block_size}, window);
    if (keys.length == 0) return;
    visit(keys);
  }
}

/// Calls visit(tile) for the ascending ranges of keys that produce(add) passes to add, gathered
/// into tiles of `capacity`. The last may be short.
template <class Produce, class Visit>
void gather_tiles(std::int64_t capacity, const Produce& produce, const Visit& visit) {
  KeyTile tile;
  produce([&](RowRange keys) {
    while (keys.length > 0) {
      const std::int64_t taken = std::min(keys.length, capacity - tile.size());
      tile.append({keys.start, taken});
      keys = {keys.start + taken, keys.length - taken};
      if (tile.size() == capacity) {
        visit(tile);
        tile.clear();
      }
    }
  });
  if (tile.size() > 0) visit(tile);
}

/// Calls visit(tile) for the keys of for_each_visible().
template <class Visit>
void for_each_key_tile(const AttentionProblem& problem, const QueryBlock& block, RowRange wanted,
                       std::int64_t capacity, const Visit& visit) {
  gather_tiles(
      capacity, [&](const auto& add) { for_each_visible(problem, block, wanted, add); }, visit);
}

}  // namespace kops::cpu
