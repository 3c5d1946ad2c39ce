// What the mma.sync backward kernel and its launcher agree on: tilings, shared memory, arguments.
#pragma once

#include <array>

#include "cuda/attention/backward_rows.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/tile/shared_tile.hpp"

namespace kops::cuda::sm80_backward {

struct Tiling {
  /// The largest head size that it takes.
  int channels;
  int keys, queries;
  int warp_keys;
  /// How many warps share their keys. They split the queries of S and dP, then the channels of dK
  /// and dV. A warp that is alone feeds P and dS to those products from its registers.
  int sharers;
  /// Whether it takes ALiBi and has_rare_terms().
  bool scored;

  [[nodiscard]] constexpr int warps() const { return keys / warp_keys * sharers; }
  [[nodiscard]] constexpr int threads() const { return warps() * kWarpSize; }
};

/// A problem takes the first that fit it. Every size has a scored one within 99 KB.
constexpr std::array<Tiling, 10> kTilings{{
    {.channels = 64, .keys = 128, .queries = 64, .warp_keys = 32, .sharers = 1, .scored = false},
    {.channels = 64, .keys = 128, .queries = 64, .warp_keys = 16, .sharers = 1, .scored = true},
    {.channels = 96, .keys = 128, .queries = 64, .warp_keys = 32, .sharers = 2, .scored = false},
    {.channels = 96, .keys = 64, .queries = 64, .warp_keys = 16, .sharers = 2, .scored = true},
    {.channels = 128, .keys = 128, .queries = 64, .warp_keys = 32, .sharers = 2, .scored = false},
    {.channels = 128, .keys = 64, .queries = 64, .warp_keys = 16, .sharers = 2, .scored = true},
    {.channels = 192, .keys = 64, .queries = 64, .warp_keys = 32, .sharers = 4, .scored = false},
    {.channels = 256, .keys = 64, .queries = 64, .warp_keys = 32, .sharers = 4, .scored = false},
    {.channels = 256, .keys = 64, .queries = 64, .warp_keys = 16, .sharers = 2, .scored = true},
    {.channels = 256, .keys = 32, .queries = 32, .warp_keys = 16, .sharers = 2, .scored = true},
}};

constexpr int kMaxStages = 2;
/// No more warps than this share a row of dQ.
constexpr int kRowTurns = 4;

template <class T, Tiling kTiling>
struct Shared {
  struct Stage {
    SharedTile<T, kTiling.queries, kTiling.channels> q, dout;
  };

  SharedTile<T, kTiling.keys, kTiling.channels> k, v;
  /// dS, then P where warps exchange it. Keys are rows.
  SharedTile<T, kTiling.keys, kTiling.queries> exchanged[kTiling.sharers == 1 ? 1 : 2];
  RowStatistics statistics[kMaxStages][kTiling.queries];
  /// Last, since a launch with one stage leaves out the second.
  Stage stages[kMaxStages];

  static constexpr int bytes(int stage_count) {
    return static_cast<int>(sizeof(Shared) - (kMaxStages - stage_count) * sizeof(Stage));
  }
};

struct Arguments {
  AttentionBackwardProblem problem;
  BackwardRows rows;
  Window window;
  float scale_log2;
  /// Query heads for each key head.
  int group_heads;
  /// Key heads whose tiles are started together; see place_tile().
  int heads_together;
  int stages;
  /// Null unless dQ must be summed in order. Then both start at zero: the key tiles that blocks
  /// have claimed, and at [row index][kRowTurns] the key tiles that have added to a piece of dQ.
  int* claimed;
  int* turns;
};

/// Instantiated for each type in a file of its own.
template <class T>
void launch_backward(std::size_t tiling, const Arguments& args, const Device& device);

}  // namespace kops::cuda::sm80_backward
