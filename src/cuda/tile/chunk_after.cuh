#pragma once

#include <cstddef>

#include "cuda/tile/shared_tile.hpp"

namespace kops::cuda {

/// tile.chunk(row + rows, index + chunks), for a thread's own `row` and `index` < 8 and for
/// constant steps. `rows` is a multiple of 8, and `chunks` shares no bit with `index`. The compiler
/// cannot tell that such steps keep the swizzle, and would hold an address in a register for each.
template <class Tile>
__device__ __forceinline__ void* chunk_after(Tile& tile, unsigned row, unsigned index, int rows,
                                             int chunks) {
  constexpr unsigned kChunkBytes = sizeof(uint4);
  const unsigned own = row * Tile::kRowBytes + (index ^ (row % 8)) * kChunkBytes;
  std::byte* turned = reinterpret_cast<std::byte*>(&tile) + (own ^ (chunks % 8 * kChunkBytes));
  return turned + (chunks / 8 * Tile::kSlabBytes + rows * Tile::kRowBytes);
}

}  // namespace kops::cuda
