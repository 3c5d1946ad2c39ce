// The parts of a cut sum wait in the workspace as f32, in the order that threads hold them.
#pragma once

#include "cuda/sparse/sdd_writer.cuh"

namespace kops::cuda::sdd {

constexpr int kPartVectors = kStepValues / 4;

/// This thread's first vector of [part, thread block, step of the tile, member, vector, lane].
/// A piece of a cut sum is a single tile.
__device__ __forceinline__ float4* find_part(const Arguments& args, unsigned part, int tile_steps,
                                             int step, int member) {
  const std::int64_t tile = std::int64_t{part} * gridDim.x + blockIdx.x;
  const std::int64_t strip = (tile * tile_steps + step) * args.grouping.height + member;
  return reinterpret_cast<float4*>(args.parts) + strip * kPartVectors * kWarpSize + lane_index();
}

__device__ __forceinline__ void store_part(float4* target, const float* values) {
#pragma unroll
  for (int i = 0; i < kPartVectors; ++i) {
    target[i * kWarpSize] = {values[4 * i], values[4 * i + 1], values[4 * i + 2],
                             values[4 * i + 3]};
  }
}

}  // namespace kops::cuda::sdd
