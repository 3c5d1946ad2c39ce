// What the roles of the Hopper attention kernel share: its tiling, arguments and shared memory.
#pragma once

#include <cuda.h>

#include <array>

#include "core/attention_problem.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/tile/online_softmax.cuh"
#include "cuda/tile/ring.cuh"
#include "cuda/tile/shared_tile.cuh"

namespace kops::cuda::sm90 {

struct Tiling {
  /// The padded head size: TMA fills the channels past the real one with zeros.
  int channels;
  int queries;
  int keys;
  /// With two, a tile's last product overlaps the next tile's first.
  int query_stages;

  [[nodiscard]] constexpr int consumers() const { return queries / kWarpgroupRows; }
  [[nodiscard]] constexpr int consumer_warps() const { return queries / kWarpRows; }
  [[nodiscard]] constexpr int threads() const { return (consumers() + 1) * ptx::kWarpgroupSize; }
  /// At 256 channels the products hide the softmax anyway, and turns would only add waiting.
  [[nodiscard]] constexpr bool takes_turns() const { return channels <= 128; }
  // Together these fill the register file.
  [[nodiscard]] constexpr int producer_registers() const { return consumers() == 2 ? 40 : 32; }
  [[nodiscard]] constexpr int consumer_registers() const { return consumers() == 2 ? 232 : 160; }
};

/// For each head size, best guess first.
constexpr auto kTilings = std::to_array<Tiling>({
    {.channels = 64, .queries = 192, .keys = 128, .query_stages = 2},
    {.channels = 64, .queries = 128, .keys = 128, .query_stages = 2},
    {.channels = 64, .queries = 128, .keys = 192, .query_stages = 2},
    {.channels = 128, .queries = 128, .keys = 128, .query_stages = 2},
    {.channels = 128, .queries = 128, .keys = 160, .query_stages = 2},
    {.channels = 128, .queries = 128, .keys = 176, .query_stages = 1},
    {.channels = 256, .queries = 128, .keys = 80, .query_stages = 1},
    {.channels = 256, .queries = 128, .keys = 64, .query_stages = 1},
});

constexpr int kKeyStages = 2;
constexpr int kWorkStages = 2;

struct Arguments {
  CUtensorMap q_map, k_map, v_map;
  AttentionProblem problem;
  SoftmaxScale scale;
  /// Turns a slope into the units of an unscaled score.
  float inverse_scale;
  Window window;
  /// See place_tile().
  int group_size;
  /// Zero at the start; counts the tiles claimed after each block's first. Null for a fixed
  /// schedule.
  int* claimed;
};

/// One tile of queries, as the scheduler hands it to the other warps.
struct Work {
  /// The real rows, which end the tile. Zero when there is no more work.
  int q_count;
  /// An origin is the tensor's row for index 0: of the tile, or of the padded keys. It may be
  /// negative.
  int q_entry, head, q_origin;
  int k_entry, kv_head, k_origin;
  Interval keys, blocks;
  /// Of the tile's row 0, among the padded keys.
  int position;
  float slope, sink;
};

template <class T, Tiling kTiling>
struct Shared {
  using QueryTile = SharedTile<T, kTiling.queries, kTiling.channels>;
  using KeyTile = SharedTile<T, kTiling.keys, kTiling.channels>;

  /// A query tile's slot later stages its output.
  QueryTile q[kTiling.query_stages];
  KeyTile k[kKeyStages], v[kKeyStages];
  Work work[kWorkStages];

  Ring<kTiling.query_stages> q_ring;
  Ring<kKeyStages> k_ring, v_ring;
  Ring<kWorkStages> work_ring;

  __device__ void initialise() {
    q_ring.initialise(kTiling.consumer_warps());
    k_ring.initialise(kTiling.consumer_warps());
    v_ring.initialise(kTiling.consumer_warps());
    work_ring.initialise(kTiling.consumer_warps() + 2);  // the loaders of k and v read it too
  }

  __device__ const Work& await_work(unsigned tile) {
    work_ring.wait_until_full(tile);
    return work[work_ring.slot(tile)];
  }
};

/// Launches the kernel with kTilings[tiling], and fills in the grid's threads and shared memory.
/// Instantiated in one file for each type, which lets them compile side by side.
template <class T>
void launch_attention(std::size_t tiling, const Arguments& args, Grid grid, const Device& device);

}  // namespace kops::cuda::sm90
