// What the warps of the Hopper backward kernel share: their work, and shared memory.
#pragma once

#include <type_traits>

#include "cuda/attention/sm90_backward_plan.hpp"
#include "cuda/tile/ring.cuh"
#include "cuda/tile/shared_tile.hpp"

namespace kops::cuda::sm90::backward {

constexpr int kConsumers = 2;
constexpr int kConsumerWarps = kWarpgroupWarps * kConsumers;
constexpr int kThreads = (kConsumers + 1) * kWarpgroupSize;
constexpr int kStages = 2;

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
      dq_rings[consumer].initialise(1, kWarpgroupSize);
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

}  // namespace kops::cuda::sm90::backward
