// Which query tile a persistent attention kernel takes next, and which key blocks it needs.
// Pure index arithmetic, for the host too, so that it is tested without a GPU.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "core/attention_problem.hpp"

namespace kops::cuda {

/// Lengths and positions stay under this, so that their sums with a window bound fit an int.
constexpr int kMaxRows = 1 << 28;
/// Stands for a missing window bound.
constexpr int kNoBound = 1 << 30;

struct Interval {
  int begin = 0;
  int end = 0;

  [[nodiscard]] KOPS_HOST_DEVICE int size() const { return end - begin; }
  [[nodiscard]] KOPS_HOST_DEVICE bool contains(int value) const {
    return value >= begin && value < end;
  }
};

/// Sequences are padded in front to whole tiles, and to one at least. So a bottom-right causal
/// diagonal always meets the tiles' corners, and the short query tile is the cheapest.
/// These are the indices, padding counted, of a sequence's real rows.
KOPS_HOST_DEVICE Interval padded_rows(int length, int tile_size) {
  const int end = length == 0 ? tile_size : round_up(length, tile_size);
  return {end - length, end};
}

/// Key j is visible from position p when p - left <= j <= p + right. Here both count the padding
/// before `keys`, which comes from padded_rows().
struct Window {
  int left = kNoBound;
  int right = kNoBound;

  /// The keys that some query at `positions` sees. It may end before it begins.
  [[nodiscard]] KOPS_HOST_DEVICE Interval visible(Interval positions, Interval keys) const {
    return {clamp_to(positions.begin - left, keys.begin, keys.end),
            clamp_to(positions.end + right, keys.begin, keys.end)};
  }

  /// The blocks that hold a key which some query at `positions` sees. Where there is none, block 0
  /// stands in and is masked whole, so that every tile takes the same path through the pipeline.
  [[nodiscard]] KOPS_HOST_DEVICE Interval touched_blocks(Interval positions, Interval keys,
                                                         int block_keys) const {
    const auto [begin, end] = visible(positions, keys);
    if (begin >= end) return {0, 1};
    return {begin / block_keys, ceil_div(end, block_keys)};
  }

  /// The blocks that every query at `positions` sees whole. It may end before it begins.
  [[nodiscard]] KOPS_HOST_DEVICE Interval unmasked_blocks(Interval positions, Interval keys,
                                                          int block_keys) const {
    const int begin = clamp_to(positions.end - 1 - left, keys.begin, keys.end);
    const int end = clamp_to(positions.begin + right + 1, keys.begin, keys.end);
    return {ceil_div(begin, block_keys), end / block_keys};
  }
};

inline Window window_of(const AttentionProblem& problem) {
  return {static_cast<int>(std::min<std::int64_t>(problem.window_left, kNoBound)),
          static_cast<int>(std::min<std::int64_t>(problem.window_right, kNoBound))};
}

/// No more tiles than this exist on one side, unless its sequences overlap.
inline std::int64_t max_tiles(const Sequences& side, std::int64_t batch, std::int64_t heads,
                              std::int64_t tile_rows) {
  const std::int64_t each = ceil_div(side.rows, tile_rows);
  return heads * (side.packed ? each + batch : each * batch);
}

/// For kernels that count rows, positions and tiles in an int.
inline const char* reject_large_indices(const AttentionProblem& problem) {
  constexpr int kSmallestTile = 64;
  const bool fits =
      std::max({problem.queries.rows, problem.keys.rows, std::abs(problem.q_position),
                problem.batch, problem.heads}) < kMaxRows &&
      max_tiles(problem.queries, problem.batch, problem.heads, kSmallestTile) < kMaxRows;
  return fits ? nullptr : "it takes fewer than 2^28 rows, positions and tiles";
}

struct TilePlace {
  int head = 0;
  /// Counted from the end: 0 is the last tile.
  int rank = 0;
};

/// Tile `index` of `heads` heads with `tiles` tiles each. Heads go in groups whose keys and values
/// share L2. Within a group all the last tiles come first, since they see the most keys.
KOPS_HOST_DEVICE TilePlace place_tile(int index, int heads, int tiles, int group_size) {
  const int first_head = index / tiles / group_size * group_size;
  const int members = clamp_to(heads - first_head, 1, group_size);
  const int within = index - first_head * tiles;
  return {first_head + within % members, within / members};
}

/// A block's tile in each round of a fixed schedule. Rounds run back and forth, so that a block
/// which had a long tile gets a short one.
KOPS_HOST_DEVICE int fixed_tile_index(int round, int block, int blocks) {
  return round * blocks + (round % 2 == 0 ? block : blocks - 1 - block);
}

}  // namespace kops::cuda
