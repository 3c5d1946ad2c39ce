// From register tiles to RowSums.
#pragma once

#include "cuda/attention/row_sums.hpp"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda {

/// This thread's chunk of the 16 channels number `step`, which must lie within the slabs.
__device__ __forceinline__ float4* own_chunk(const RowSums& sums, std::int64_t row_index,
                                             int step) {
  return sums.row(step / 4, row_index) +
         RowSums::position(row_index, step, lane_index() % kQuadLanes);
}

/// This thread's chunk of a register tile: columns 16 * step onwards of its row `half`.
template <int kColumns>
__device__ __forceinline__ float4 chunk_of(const Accumulator<kColumns>& tile, int half, int step) {
  const float* values = &tile.values[8 * step + 2 * half];
  return {values[0], values[1], values[4], values[5]};
}

__device__ __forceinline__ void add_atomically(float4* sum, float4 term) {
#if __CUDA_ARCH__ >= 900
  atomicAdd(sum, term);
#else
  atomicAdd(&sum->x, term.x);
  atomicAdd(&sum->y, term.y);
  atomicAdd(&sum->z, term.z);
  atomicAdd(&sum->w, term.w);
#endif
}

}  // namespace kops::cuda
