// What the warps of the Hopper matmul hand each other in shared memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/matmul/sm90_plan.hpp"
#include "cuda/tile/ring.cuh"
#include "cuda/tile/shared_tile.hpp"

namespace kops::cuda::gemm {

using Panel = SharedTile<std::uint16_t, kPanelSide, kBoxRowBytes / 2>;

/// Results leave in slabs: a warp's 16 rows, by 128 bytes.
using Slab = SharedTile<std::uint16_t, kWarpRows, kBoxRowBytes / 2>;

/// The terms of a tile that are vectors.
template <Tiling kTiling>
struct alignas(16) TermVectors {
  float row_scales[kTiling.rows];
  float column_scales[kTiling.columns];
  float bias[std::max(kTiling.rows, kTiling.columns)];
};

template <Tiling kTiling>
struct Shared {
  /// Each holds the panels of `a`, then those of `b`.
  Panel stages[kTiling.stages][(kTiling.rows + kTiling.columns) / kPanelSide];
  Slab staging[kTiling.consumers() * kWarpgroupWarps][2];
  TermVectors<kTiling> vectors;
  /// There is room for one set of vectors only, but a consumer that skips every other tile could
  /// not tell the phases of one barrier apart.
  Ring<2> vectors_ring;
  Ring<kTiling.stages> ring;

  __device__ Panel* stage(unsigned item) { return stages[item % kTiling.stages]; }
};

}  // namespace kops::cuda::gemm
