// The index arithmetic of the GPU's attention kernels, against brute force on the host.
#include "cuda/attention/schedule.hpp"

#include <gtest/gtest.h>

#include <set>
#include <vector>

#include "support/random.hpp"
#include "support/text.hpp"

namespace kops_test {
namespace {

using kops::cuda::Interval;
using kops::cuda::Window;

TEST(Schedule, PaddingInFrontMakesWholeTiles) {
  for (int length = 0; length <= 200; ++length) {
    const Interval rows = kops::cuda::padded_rows(length, 64);
    EXPECT_EQ(rows.size(), length);
    EXPECT_EQ(rows.end, std::max((length + 63) / 64, 1) * 64);
  }
}

void expect_each_tile_once(int heads, int tiles, int group_size) {
  SCOPED_TRACE(text(heads, " heads of ", tiles, " tiles, in groups of ", group_size));
  std::vector<int> next_rank(heads);
  for (int index = 0; index < heads * tiles; ++index) {
    const auto [head, rank] = kops::cuda::place_tile(index, heads, tiles, group_size);
    ASSERT_EQ(head / group_size, index / tiles / group_size);
    ASSERT_EQ(rank, next_rank.at(head)++);
  }
  EXPECT_EQ(next_rank, std::vector(heads, tiles));
}

TEST(Schedule, EveryTileIsPlacedOnceAndLastTilesFirst) {
  for (int heads = 1; heads <= 13; ++heads) {
    for (int tiles = 1; tiles <= 6; ++tiles) {
      for (int group_size = 1; group_size <= 16; ++group_size) {
        expect_each_tile_once(heads, tiles, group_size);
      }
    }
  }
}

TEST(Schedule, BlocksThatStopAtTheFirstIndexPastTheEndCoverEveryTile) {
  for (const int blocks : {1, 2, 7, 132}) {
    for (int tiles = 0; tiles <= 4 * blocks + 1; ++tiles) {
      std::vector<int> visits(tiles);
      for (int block = 0; block < blocks; ++block) {
        for (int round = 0; kops::cuda::fixed_tile_index(round, block, blocks) < tiles; ++round) {
          ++visits.at(kops::cuda::fixed_tile_index(round, block, blocks));
        }
      }
      ASSERT_EQ(visits, std::vector(tiles, 1)) << blocks << " blocks";
    }
  }
}

std::set<int> members(Interval interval) {
  std::set<int> values;
  for (int value = interval.begin; value < interval.end; ++value) {
    values.insert(value);
  }
  return values;
}

int count_visible(const Window& window, Interval positions, Interval keys, Interval block) {
  int count = 0;
  for (int p = positions.begin; p < positions.end; ++p) {
    for (int j = block.begin; j < block.end; ++j) {
      if (keys.contains(j) && p - window.left <= j && j <= p + window.right) ++count;
    }
  }
  return count;
}

TEST(Schedule, TouchedAndUnmaskedBlocksMatchBruteForce) {
  for (int seed = 0; seed < 20000; ++seed) {
    Random random(seed);
    const auto between = [&](int low, int high) {
      return static_cast<int>(random.between(low, high));
    };
    const auto bound = [&] { return random.pick({0, between(0, 30), kops::cuda::kNoBound}); };
    const Window window{bound(), bound()};
    const int block_keys = between(1, 8);
    const Interval keys = kops::cuda::padded_rows(between(0, 40), block_keys);
    const int first = between(-30, 70);
    const Interval positions{first, first + between(1, 12)};

    std::set<int> touched;
    std::set<int> unmasked;
    for (int block = 0; block < keys.end / block_keys; ++block) {
      const int visible =
          count_visible(window, positions, keys, {block * block_keys, (block + 1) * block_keys});
      if (visible > 0) touched.insert(block);
      if (visible == positions.size() * block_keys) unmasked.insert(block);
    }
    if (touched.empty()) touched.insert(0);
    ASSERT_EQ(members(window.touched_blocks(positions, keys, block_keys)), touched) << seed;
    ASSERT_EQ(members(window.unmasked_blocks(positions, keys, block_keys)), unmasked) << seed;
  }
}

}  // namespace
}  // namespace kops_test
