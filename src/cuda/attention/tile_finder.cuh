#pragma once

#include "cuda/attention/schedule.hpp"
#include "cuda/reduce.cuh"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda {

/// Turns rising tile indices into sequences, heads and ranks. A whole warp runs it.
template <int kTileRows>
class TileFinder {
 public:
  struct Found {
    /// Negative after the last tile.
    int sequence;
    TilePlace place;
  };

  __device__ TileFinder(const Sequences& side, int batch, int heads, int group_size)
      : side_(side), batch_(batch), heads_(heads), group_size_(group_size) {}

  __device__ Found find(int index) {
    if (index >= kMaxRows) return {-1, {}};  // only overlapping sequences claim so many tiles
    return side_.uniform() ? find_among_equals(index) : search(index);
  }

 private:
  /// The heads of all sequences form one list, so a group may span sequences.
  [[nodiscard]] __device__ Found find_among_equals(int index) const {
    const int tiles = ceil_div(static_cast<int>(side_.rows), kTileRows);
    if (index >= batch_ * heads_ * tiles) return {-1, {}};
    const TilePlace place = place_tile(index, batch_ * heads_, tiles, group_size_);
    return {place.head / heads_, {place.head % heads_, place.rank}};
  }

  /// Looks at 32 sequences at a time, and resumes where the last search ended.
  __device__ Found search(int index) {
    for (; first_sequence_ < batch_; first_sequence_ += kWarpSize) {
      const int sequence = first_sequence_ + lane_index();
      const auto length = sequence < batch_ ? side_[sequence].length : 0;
      const int tiles = ceil_div(static_cast<int>(length), kTileRows);

      // Counted for one head, 32 sequences' tiles fit an int whatever the lengths claim.
      const int through = tiles_before_ + running_sum(tiles);

      const int passed = __popc(__ballot_sync(kAllLanes, through <= index / heads_));
      if (passed < kWarpSize) {
        const int own_tiles = __shfl_sync(kAllLanes, tiles, passed);
        const int before = __shfl_sync(kAllLanes, through, passed) - own_tiles;
        return {first_sequence_ + passed,
                place_tile(index - before * heads_, heads_, own_tiles, group_size_)};
      }
      tiles_before_ = __shfl_sync(kAllLanes, through, kWarpSize - 1);
    }
    return {-1, {}};
  }

  const Sequences& side_;
  int batch_, heads_, group_size_;
  int first_sequence_ = 0;
  int tiles_before_ = 0;
};

}  // namespace kops::cuda
