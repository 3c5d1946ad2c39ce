// What the warps of the Hopper attention kernel hand each other in shared memory.
#pragma once

#include <type_traits>

#include "cuda/attention/sm90_plan.hpp"
#include "cuda/tile/online_softmax.cuh"
#include "cuda/tile/ring.cuh"
#include "cuda/tile/shared_tile.hpp"

namespace kops::cuda::sm90 {

constexpr int kKeyStages = 2;
constexpr int kWorkStages = 2;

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

/// What the scored variant needs beside a tile's Work.
struct HeadTerms {
  /// Element (0, 0) of the head.
  const std::byte *bias, *mask;
  /// The tile's row 0, within the sequence. It may be negative.
  int query;
  DropoutHead dropout;
};

template <Tiling kTiling>
struct SharedTerms {
  alignas(kVectorBytes) std::byte buffers[kTiling.consumer_warps()][staging_bytes(kTiling.keys)];
  HeadTerms heads[kWorkStages];
};

struct NoTerms {};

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

  std::conditional_t<kTiling.scored(), SharedTerms<kTiling>, NoTerms> terms;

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

}  // namespace kops::cuda::sm90
