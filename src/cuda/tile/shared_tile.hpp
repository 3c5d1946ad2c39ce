// A tile of 16-bit values in shared memory, in the layout that TMA writes and wgmma reads.
#pragma once

#include <vector_types.h>

#include "core/portable.hpp"

namespace kops::cuda {

/// Slabs of 64 columns, each [kRows][128 bytes], whose 16-byte chunks are XORed with row % 8.
/// The last slab may be partly unused.
template <class T, int kRows, int kColumns>
struct alignas(1024) SharedTile {
  static constexpr int kSlabColumns = 64;
  static constexpr int kSlabs = (kColumns + kSlabColumns - 1) / kSlabColumns;
  static constexpr int kRowBytes = 128;
  static constexpr int kSlabBytes = kRows * kRowBytes;
  static_assert(sizeof(T) == 2 && kColumns % 16 == 0);
  static_assert(kRows % 8 == 0, "every slab must start a swizzle pattern");

  uint4 chunks[kSlabs][kRows][8];

  /// Columns 8 * index to 8 * index + 7 of a row.
  KOPS_HOST_DEVICE uint4& chunk(int row, int index) {
    return chunks[index / 8][row][(index % 8) ^ (row % 8)];
  }
};

}  // namespace kops::cuda
