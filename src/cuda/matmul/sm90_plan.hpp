// What the Hopper matmul's launcher and kernel agree on: the schedule and the arguments.
#pragma once

#include <cstdint>

#include "cuda/divisor.hpp"
#include "cuda/matmul/sm90_stack.hpp"
#include "cuda/matmul/sm90_tiling.hpp"

namespace kops::cuda::gemm {

/// Inputs move in panels: 64 rows of `a` or columns of `b`, by one step of 128 bytes along K.
/// 16-bit panels are square, so either order fills the same space.
constexpr int kPanelSide = kStripRows;

constexpr int block_threads(const Tiling& tiling) {
  return (1 + tiling.consumers()) * kWarpgroupSize;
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

  [[nodiscard]] KOPS_HOST_DEVICE Strided<2> of(const Tile& tile) const {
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

template <InputKind kKind>
void launch_product(std::size_t tiling, const Arguments& args, const Device& device);

}  // namespace kops::cuda::gemm
