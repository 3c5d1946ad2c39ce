// Which tiles of the Hopper matmul's Schedule a block takes.
#pragma once

#include "cuda/matmul/sm90_plan.hpp"

namespace kops::cuda::gemm {

__device__ __forceinline__ int rank_in_cluster(const Schedule& schedule) {
  return static_cast<int>(blockIdx.x) & (schedule.cluster - 1);
}

__device__ __forceinline__ int first_patch(const Schedule& schedule) {
  return static_cast<int>(blockIdx.x) >> (schedule.cluster - 1);
}

/// This block's. A cluster's second tile may lie below the result, or repeat its first.
template <Tiling kTiling>
__device__ __forceinline__ Tile tile_of(const Schedule& schedule, int patch) {
  const int batch = patch / schedule.batch_patches;
  const int band = patch % schedule.batch_patches / schedule.band_patches;
  const int position = patch % schedule.batch_patches % schedule.band_patches;
  const Divisor height = band < schedule.full_bands ? schedule.band_rows : schedule.last_band_rows;
  const int row = band * schedule.band_rows.value() + position % height;
  // Odd bands run backwards, and so start on columns that are still in L2.
  const int column =
      band % 2 == 0 ? position / height : schedule.patch_columns - 1 - position / height;
  return {
      min((row * schedule.cluster + rank_in_cluster(schedule)) * kTiling.rows, schedule.last_row),
      min(column * kTiling.columns, schedule.last_column), batch % schedule.inner_batches,
      batch / schedule.inner_batches};
}

/// Calls `function` with each of this block's tiles, and the count of those before it.
template <Tiling kTiling, class Function>
__device__ __forceinline__ void for_each_tile(const Schedule& schedule, const Function& function) {
#pragma unroll 1
  for (int patch = first_patch(schedule), count = 0; patch < schedule.patches;
       patch += schedule.clusters, ++count) {
    function(tile_of<kTiling>(schedule, patch), count);
  }
}

}  // namespace kops::cuda::gemm
