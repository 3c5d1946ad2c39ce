// A tiling, as the host works it out for the kernel of tile_kernel.cuh.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "cuda/divisor.hpp"
#include "cuda/row_offsets.cuh"
#include "cuda/softmax/tiling.hpp"
#include "cuda/vectors.hpp"

namespace kops::cuda::softmax {

/// Steps are in bytes.
struct Operand {
  std::byte* data = nullptr;
  /// To the next place on the axis, and to the neighbouring row of a strip.
  std::int64_t axis_step = 0, neighbour_step = 0;
  /// To a thread's next pack, and to a pack's next element.
  std::int64_t pack_step = 0, element_step = 0;
  /// Where its packs start in shared memory.
  int held_offset = 0;
};

struct Plan {
  std::array<Operand, kOperands> operands;
  std::int64_t length;
  int tiles, threads;
  Tiling tiling;
  Divisor pieces;
  /// The places on the axis between a thread's packs, and in a piece.
  Divisor pack_distance;
  int piece_length;
  /// For strips: log2 of `across`, and the rows and strips that lie side by side.
  int across_shift = 0, neighbours = 0;
  Divisor strips;
  /// The rows between a pack's elements. Packs that cannot be vectors are interleaved, so that
  /// their single accesses coalesce.
  int spread = 1;
  RowOffsets<kOperands> offsets;

  Plan(const Tensors& tensors, const Tiling& tiling)
      : length(tensors.length),
        tiles(static_cast<int>(tiling.tiles(tensors))),
        threads(tiling.threads()),
        tiling(tiling),
        pieces(tiling.pieces),
        pack_distance(tensors.in_strips() ? tiling.lanes / tiling.across
                                          : tiling.lanes * tensors.width()),
        piece_length(tensors.in_strips() ? tiling.span / tiling.across
                                         : tiling.span * tensors.width()),
        offsets(tile_nest(tensors, tiling), element_sizes(tensors)) {
    if (tensors.in_strips()) {
      across_shift = std::countr_zero<unsigned>(tiling.across);
      neighbours = static_cast<int>(tensors.neighbours());
      strips = Divisor(ceil_div(neighbours, tiling.across * tensors.width()));
      if (tensors.line_alignment(kVectorBytes) < kVectorBytes) spread = tiling.across;
    }
    int held_offset = tiling.packs_offset(tensors);
    for (int index = 0; index < kOperands; ++index) {
      const Strided<1>& array = tensors.arrays[index];
      if (!array) continue;
      Operand& operand = operands[index];
      operand.data = array.data;
      // A row of one element has no stride, but its pack starts before it like any other.
      const std::int64_t stride = length == 1 ? 1 : array.stride[0];
      operand.axis_step = operand.element_step = stride * size_of(array.dtype);
      operand.pack_step = operand.axis_step * pack_distance.value();
      if (tensors.in_strips()) {
        const auto& strides = tensors.rows.stride[tensors.rows.rank - 1];
        operand.neighbour_step = strides[index] * size_of(array.dtype);
        operand.element_step = operand.neighbour_step * spread;
      }
      operand.held_offset = held_offset;
      held_offset += tiling.slots() * tensors.held_bytes(index);
    }
  }

 private:
  static LoopNest<kOperands> tile_nest(const Tensors& tensors, const Tiling& tiling) {
    LoopNest<kOperands> nest = tensors.rows;
    if (!tensors.in_strips()) return nest;
    const std::int64_t strip_rows = tiling.across * tensors.width();
    nest.extent[nest.rank - 1] = ceil_div(tensors.neighbours(), strip_rows);
    for (std::int64_t& stride : nest.stride[nest.rank - 1]) {
      stride *= strip_rows;
    }
    return nest;
  }

  static std::array<int, kOperands> element_sizes(const Tensors& tensors) {
    std::array<int, kOperands> sizes{};
    std::ranges::transform(tensors.arrays, sizes.begin(),
                           [](const Strided<1>& array) { return size_of(array.dtype); });
    return sizes;
  }
};

}  // namespace kops::cuda::softmax
