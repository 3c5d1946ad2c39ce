// What the roles of the Hopper backward kernel share: its tiling, arguments and shared memory.
#pragma once

#include <cuda.h>

#include <array>

#include "cuda/attention/backward_rows.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/tile/ring.cuh"
#include "cuda/tile/shared_tile.cuh"

namespace kops::cuda::sm90::backward {

constexpr int kConsumers = 2;
constexpr int kConsumerWarps = 4 * kConsumers;
constexpr int kThreads = (kConsumers + 1) * ptx::kWarpgroupSize;
constexpr int kStages = 2;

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
  /// In deterministic mode, and zero at the start: how many key tiles have added to each piece of
  /// dq, at [slab][index of its last row].
  int* turns;
};

/// A block's key tile. As in the forward kernel, sequences are padded in front to whole tiles.
struct Work {
  /// Negative for a spare block.
  int sequence;
  int kv_head, part;
  Interval heads;
  RowRange queries, keys;
  /// The padding before the first query, and the position of that query.
  int q_padding, position;
  /// The tile's number, and the key in its row 0, which is negative where there is padding.
  int tile, first_key;
  /// The query blocks that see any of these keys, and those that see them all.
  Interval blocks, unmasked;
};

/// Calls function(step, head, block) for each step of a block's work. Query blocks run downwards,
/// so that the blocks of one head start together and share their queries in L2.
template <class Function>
__device__ __forceinline__ void for_each_step(const Work& work, const Function& function) {
  const Interval heads = work.heads;
  const Interval blocks = work.blocks;
  const int steps = heads.size() * blocks.size();
  int head = heads.begin;
  int block = blocks.end;
  for (int step = 0; step < steps; ++step) {
    if (block == blocks.begin) {
      block = blocks.end;
      ++head;
    }
    function(static_cast<unsigned>(step), head, --block);
  }
}

template <int kQueries>
struct alignas(16) BlockStatistics {
  float lse_log2[kQueries];
  float delta[kQueries];
  /// Whether any lse is_huge().
  bool huge;
};

/// A consumer's 64 x 64 piece of dq, as RowSums lays it out.
using DqPiece = float4[kWarpgroupRows][RowSums::kRowChunks];

template <class T, Tiling kTiling>
struct Shared {
  using QueryTile = SharedTile<T, kTiling.queries, kTiling.channels>;
  using KeyTile = SharedTile<T, kTiling.keys, kTiling.channels>;
  using ScoreTile = SharedTile<T, kTiling.keys, kTiling.queries>;
  using Handover = std::conditional_t<kTiling.wide(), ScoreTile, DqPiece>;

  /// At the end these stage dk and dv.
  KeyTile k[1], v[1];
  QueryTile q[kStages], dout[kStages];
  /// Transposed. Two, so that one barrier a step is enough.
  ScoreTile ds[2];
  /// Wide: the transposed weights, two like ds. Otherwise each consumer's dq, on its way out.
  Handover handover[2];
  /// They travel with q.
  BlockStatistics<kTiling.queries> statistics[kStages];
  Work work;

  Ring<1> k_ring, v_ring;
  Ring<kTiling.pieces()> dq_rings[kConsumers];
  Ring<kStages> q_ring, dout_ring;

  __device__ void initialise() {
    k_ring.initialise(1);
    v_ring.initialise(1);
    const int last_users = kTiling.wide() ? kConsumers : kConsumerWarps;  // see dq_piece()
    q_ring.initialise(last_users, 1 + kWarpSize);  // the tile, and each lane with statistics
    dout_ring.initialise(last_users);
    for (int consumer = 0; consumer < kConsumers; ++consumer) {
      dq_rings[consumer].initialise(1, ptx::kWarpgroupSize);
    }
  }

  /// Where a piece of dq waits to be added to global memory. The wide tiling has no room to spare,
  /// and borrows the consumer's half of the step's dout and q. The warp that adds a piece then
  /// releases that slot.
  __device__ DqPiece& dq_piece(int consumer, int piece, unsigned step) {
    if constexpr (kTiling.wide()) {
      static_assert(sizeof(QueryTile) == kConsumers * sizeof(DqPiece));
      return reinterpret_cast<DqPiece*>(&(piece == 0 ? dout : q)[step % kStages])[consumer];
    } else {
      return handover[consumer];
    }
  }
};

/// Where a consumer's piece lies in a step's dq. A slab past the head size is computed, to keep the
/// consumers in step, and then dropped.
template <Tiling kTiling>
struct PiecePlace {
  int first_query, slab;

  __device__ PiecePlace(int consumer, int piece)
      : first_query(kTiling.queries > kWarpgroupRows ? consumer * kWarpgroupRows : 0),
        slab(kTiling.queries > kWarpgroupRows ? 0 : consumer * kTiling.pieces() + piece) {}
};

/// Launches the kernel with kTilings[tiling], and fills in the grid's threads and shared memory.
/// Instantiated in one file for each type, which lets them compile side by side.
template <class T>
void launch_backward(std::size_t tiling, const Arguments& args, Grid grid, const Device& device);

}  // namespace kops::cuda::sm90::backward
