// A tile of 16-bit values in shared memory, in the layout that TMA writes and wgmma reads.
#pragma once

#include <cstdint>

#include "cuda/ptx/sm90.cuh"

namespace kops::cuda {

/// Slabs of 64 columns, each [kRows][128 bytes], whose 16-byte chunks are XORed with row % 8.
/// The last slab may be partly unused.
template <class T, int kRows, int kColumns>
struct alignas(1024) SharedTile {
  static constexpr int kSlabColumns = 64;
  static constexpr int kSlabs = (kColumns + kSlabColumns - 1) / kSlabColumns;
  static constexpr int kChunkColumns = 8;
  static constexpr int kRowBytes = 128;
  static constexpr int kSlabBytes = kRows * kRowBytes;
  static_assert(sizeof(T) == 2 && kColumns % 16 == 0);
  static_assert(kRows % 8 == 0, "every slab must start a swizzle pattern");

  uint4 chunks[kSlabs][kRows][8];

  /// Columns 8 * index to 8 * index + 7 of a row.
  __device__ uint4& chunk(int row, int index) {
    return chunks[index / 8][row][(index % 8) ^ (row % 8)];
  }
};

/// How wgmma is told where a SharedTile's rows lie.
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
