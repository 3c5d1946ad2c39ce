// How wgmma is told where a SharedTile's rows lie.
#pragma once

#include <cstdint>

#include "cuda/ptx/registers.cuh"
#include "cuda/ptx/wgmma.cuh"
#include "cuda/tile/shared_tile.hpp"

namespace kops::cuda {

template <class Tile>
class TileDescriptor {
 public:
  /// `first_row` is a multiple of 8.
  __device__ explicit TileDescriptor(const Tile& tile, int first_row = 0, int first_slab = 0)
      : start_((ptx::shared_address(&tile) + first_slab * Tile::kSlabBytes +
                first_row * Tile::kRowBytes) /
               kUnit % kAddresses) {}

  /// Columns 16 * step onwards, for a product that sums along the tile's columns.
  [[nodiscard]] __device__ std::uint64_t columns(int step) const {
    return at(step / 4 * Tile::kSlabBytes + step % 4 * 32);
  }

  /// Rows 16 * step onwards, for a product that sums along the tile's rows.
  [[nodiscard]] __device__ std::uint64_t rows(int step) const {
    return at(step * 16 * Tile::kRowBytes);
  }

  /// Whichever of the two the product sums along.
  [[nodiscard]] __device__ std::uint64_t along(ptx::Sums axis, int step) const {
    return axis == ptx::Sums::rows ? rows(step) : columns(step);
  }

 private:
  static constexpr std::uint32_t kUnit = 16;
  static constexpr std::uint32_t kAddresses = 1 << 14;

  [[nodiscard]] __device__ std::uint64_t at(std::uint32_t bytes) const {
    constexpr std::uint32_t kNextSlab = Tile::kSlabBytes / kUnit << 16;
    constexpr std::uint64_t kNextEightRows = std::uint64_t{8 * Tile::kRowBytes / kUnit} << 32;
    constexpr std::uint64_t kSwizzle128 = std::uint64_t{1} << 62;
    return kSwizzle128 | kNextEightRows | (start_ + kNextSlab + bytes / kUnit);
  }

  std::uint32_t start_;
};

}  // namespace kops::cuda
