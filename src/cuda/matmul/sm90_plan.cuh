// What the Hopper matmul's launcher and kernel agree on: the schedule, arguments and shared memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/divisor.hpp"
#include "cuda/launch.cuh"
#include "cuda/matmul/sm90_stack.hpp"
#include "cuda/matmul/sm90_tiling.hpp"
#include "cuda/tile/cluster_ring.cuh"
#include "cuda/tile/ring.cuh"
#include "cuda/tile/shared_tile.cuh"

namespace kops::cuda::gemm {

/// Inputs move in panels: 64 rows of `a` or columns of `b`, by one step of 128 bytes along K.
/// 16-bit panels are square, so either order fills the same space.
constexpr int kPanelSide = kStripRows;
using Panel = SharedTile<std::uint16_t, kPanelSide, kBoxRowBytes / 2>;

/// Results leave in slabs: a warp's 16 rows, by 128 bytes.
using Slab = SharedTile<std::uint16_t, kWarpRows, kBoxRowBytes / 2>;

constexpr int kGroupWarps = ptx::kWarpgroupSize / kWarpSize;

constexpr int block_threads(const Tiling& tiling) {
  return (1 + tiling.consumers()) * ptx::kWarpgroupSize;
}

/// The first row and column of a block's tile, and its batch.
struct Tile {
  int row, column, inner_batch, outer_batch;
};

/// A patch is a cluster's tiles, one above the other. Clusters take patches in turn, counted down
/// the columns of a band of rows, so that those in progress together share their inputs in L2.
struct Schedule {
  /// The blocks in a cluster: 1 or 2.
  int cluster;
  int clusters;
  int patches;
  int patch_rows, patch_columns;
  /// No tile starts past these.
  int last_row, last_column;
  int full_bands;
  Divisor batch_patches, inner_batches, band_patches, band_rows, last_band_rows;

  [[nodiscard]] __device__ int rank() const { return static_cast<int>(blockIdx.x) & (cluster - 1); }
  [[nodiscard]] __device__ int first_patch() const {
    return static_cast<int>(blockIdx.x) >> (cluster - 1);
  }

  /// This block's. A cluster's second tile may lie below the result, or repeat its first.
  template <Tiling kTiling>
  [[nodiscard]] __device__ __forceinline__ Tile tile(int patch) const {
    const int batch = patch / batch_patches;
    const int band = patch % batch_patches / band_patches;
    const int position = patch % batch_patches % band_patches;
    const Divisor height = band < full_bands ? band_rows : last_band_rows;
    const int row = band * band_rows.value() + position % height;
    // Odd bands run backwards, and so start on columns that are still in L2.
    const int column = band % 2 == 0 ? position / height : patch_columns - 1 - position / height;
    return {min((row * cluster + rank()) * kTiling.rows, last_row),
            min(column * kTiling.columns, last_column), batch % inner_batches,
            batch / inner_batches};
  }

  /// Calls `function` with each of this block's tiles, and the count of those before it.
  template <Tiling kTiling, class Function>
  __device__ __forceinline__ void for_each_tile(const Function& function) const {
#pragma unroll 1
    for (int patch = first_patch(), count = 0; patch < patches; patch += clusters, ++count) {
      function(tile<kTiling>(patch), count);
    }
  }
};

struct Input {
  CUtensorMap map;
  int box_lines;
  DType dtype;
  /// Whether its lines run along K. Those of 8-bit inputs always do.
  bool along_depth;
  /// False where it is broadcast.
  bool has_inner_batches, has_outer_batches;
};

/// A matrix for each batch, aligned to its type.
struct BatchedMatrix {
  Strided<2> first;
  std::int64_t inner_stride, outer_stride;

  [[nodiscard]] __device__ Strided<2> of(const Tile& tile) const {
    return first.shifted(tile.inner_batch * inner_stride + tile.outer_batch * outer_stride);
  }
};

enum class BiasForm : std::uint8_t { none, by_row, by_column, matrix };

struct Terms {
  /// Whether the result is anything but the bare sum.
  bool any;
  Activation activation;
  BiasForm bias_form;
  float alpha, beta;
  Strided<1> scale_a, scale_b;
  BatchedMatrix bias;
};

/// Of a problem whose `out` is row-major.
struct Arguments {
  Input a, b;
  /// Set only if `out_is_mapped`.
  CUtensorMap out_map;
  Schedule schedule;
  int m, n;
  int steps, prefetched_steps;
  bool out_is_mapped;
  BatchedMatrix out;
  Terms terms;
};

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
  Slab staging[kTiling.consumers() * kGroupWarps][2];
  TermVectors<kTiling> vectors;
  /// There is room for one set of vectors only, but a consumer that skips every other tile could
  /// not tell the phases of one barrier apart.
  Ring<2> vectors_ring;
  ClusterRing<kTiling.stages> ring;

  __device__ Panel* stage(unsigned item) { return stages[item % kTiling.stages]; }
};

template <Family kFamily>
void launch_product(std::size_t tiling, const Arguments& args, const Device& device);

}  // namespace kops::cuda::gemm
