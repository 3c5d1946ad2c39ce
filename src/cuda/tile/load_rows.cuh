// Streams tiles from a row map (row_map.hpp) through a ring.
#pragma once

#include <cuda.h>

#include "cuda/tile/ring.cuh"
#include "cuda/tile/shared_tile.hpp"

namespace kops::cuda {

/// `count` rows of one head, from row `first` of an entry.
struct RowSpan {
  int entry, head, first, count;
};

/// By one thread: waits for the slot of `item`, then starts loading `rows` into its end.
template <class T, int kRows, int kColumns, int kStages>
__device__ __forceinline__ void load_rows(SharedTile<T, kRows, kColumns> (&slots)[kStages],
                                          Ring<kStages>& ring, unsigned item,
                                          const CUtensorMap& map, const RowSpan& rows) {
  using Tile = SharedTile<T, kRows, kColumns>;
  std::uint64_t* arrival = ring.claim(item, sizeof(Tile));
#pragma unroll
  for (int slab = 0; slab < Tile::kSlabs; ++slab) {
    const std::int32_t corner[] = {slab * Tile::kSlabColumns, rows.count - kRows, rows.first,
                                   rows.head, rows.entry};
    ::cuda::ptx::cp_async_bulk_tensor(::cuda::ptx::space_cluster, ::cuda::ptx::space_global,
                                      slots[ring.slot(item)].chunks[slab], &map, corner, arrival);
  }
}

}  // namespace kops::cuda
