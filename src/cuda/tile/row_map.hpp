// A TMA map of an [entry, row, head, channel] tensor, from which a load takes any number of rows up
// to a tile's. They land at the end of the tile, after zeros.
//
// TMA zero-fills only outside a tensor, but a sequence starts anywhere, and the rows around it may
// hold NaN. So the row axis appears twice, with the same stride: an inner axis one tile long, and
// an outer one that slides it to the first row. A box that starts before the inner axis gets zeros
// there.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

#include "core/strided.hpp"

namespace kops::cuda {

/// Whether TMA can address a tensor with contiguous, aligned rows and these extents.
bool fits_row_map(const Strided<4>& tensor, const std::array<std::int64_t, 4>& extents);

/// For 16-bit elements, in boxes of `tile_rows` rows and one swizzled slab.
CUtensorMap make_row_map(const Strided<4>& tensor, const std::array<std::int64_t, 4>& extents,
                         int tile_rows);

}  // namespace kops::cuda
