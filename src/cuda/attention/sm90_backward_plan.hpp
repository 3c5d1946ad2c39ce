// What the Hopper backward kernel and its launcher agree on: tilings and arguments.
#pragma once

#include <cuda.h>

#include <array>

#include "cuda/attention/backward_rows.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/launch.hpp"
#include "cuda/warps.hpp"

namespace kops::cuda::sm90::backward {

struct Tiling {
  /// The padded head size: TMA fills the channels past the real one with zeros.
  int channels;
  /// Of one step.
  int queries;
  /// Of one block.
  int keys;
  /// For a softcap, bias, mask, ALiBi or dropout.
  bool scored = false;

  /// A consumer owns 64 keys with all their channels, if its registers hold that. If not, both take
  /// the same keys, and each has half the queries of the scores and half the channels of the sums.
  [[nodiscard]] constexpr bool wide() const { return keys == kWarpgroupRows; }
  /// The 64 x 64 pieces of dq that a consumer computes in a step.
  [[nodiscard]] constexpr int pieces() const { return wide() ? 2 : 1; }
};

/// Narrowest first.
constexpr auto kTilings = std::to_array<Tiling>({
    {.channels = 64, .queries = 128, .keys = 128},
    {.channels = 96, .queries = 64, .keys = 128},
    {.channels = 128, .queries = 64, .keys = 128},
    {.channels = 256, .queries = 64, .keys = 64},
    {.channels = 64, .queries = 64, .keys = 128, .scored = true},
    {.channels = 96, .queries = 64, .keys = 128, .scored = true},
    {.channels = 128, .queries = 64, .keys = 128, .scored = true},
    {.channels = 256, .queries = 64, .keys = 64, .scored = true},
});

struct Arguments {
  CUtensorMap q_map, k_map, v_map, dout_map;
  AttentionBackwardProblem problem;
  BackwardRows rows;
  /// scale * log2(e)
  float to_log2;
  Window window;
  /// See place_tile().
  int group_size;
  /// The blocks among which a key head's query heads are dealt out. With several, dk and dv go to
  /// as many parts of these sums.
  int parts;
  RowSums dk_parts, dv_parts;
  /// Null unless dq must be summed in order. Then both start at zero: the key tiles that blocks
  /// have claimed, and at [slab][index of its last row] the key tiles that have added to a piece of
  /// dq.
  int* claimed;
  int* turns;
};

/// Launches the kernel with kTilings[tiling], and fills in the grid's threads and shared memory.
/// Instantiated in one file for each type, which lets them compile side by side.
template <class T>
void launch_backward(std::size_t tiling, const Arguments& args, Grid grid, const Device& device);

}  // namespace kops::cuda::sm90::backward
