// f32 sums of gradient rows in the workspace, laid out for tensor-core kernels.
//
// Memory is [slab of 64 channels][row index][16 chunks of 4 floats]. A chunk is what one thread
// holds of one row in 16 columns of an Accumulator, so it moves in one access, and consecutive rows
// of a slab move in one bulk copy. Odd rows swap neighbouring runs of four chunks, which keeps a
// tile of such rows in shared memory free of bank conflicts.
#pragma once

#include <vector_types.h>

#include "core/attention_problem.hpp"
#include "core/device.hpp"
#include "cuda/warps.hpp"

namespace kops::cuda {

/// Numbers the rows of one side as [entry][head][row].
struct RowIndex {
  std::int64_t count = 0, rows = 0, heads = 0;
  bool packed = false;

  RowIndex() = default;
  RowIndex(const Sequences& side, std::int64_t batch, std::int64_t heads)
      : count((side.packed ? 1 : batch) * heads * side.rows),
        rows(side.rows),
        heads(heads),
        packed(side.packed) {}

  /// `row` counts from the entry's start, as in the tensor.
  KOPS_HOST_DEVICE std::int64_t operator()(int sequence, int head, int row) const {
    return ((packed ? 0 : sequence) * heads + head) * rows + row;
  }
};

struct RowSums {
  static constexpr int kSlabChannels = 64;
  static constexpr int kRowChunks = 16;

  float4* chunks = nullptr;
  RowIndex index;
  int slabs = 0;

  RowSums() = default;
  RowSums(std::byte* memory, const RowIndex& index, std::int64_t channels)
      : chunks(reinterpret_cast<float4*>(memory)),
        index(index),
        slabs(static_cast<int>(ceil_div<std::int64_t>(channels, kSlabChannels))) {}

  [[nodiscard]] std::size_t bytes() const {
    return slabs * index.count * kRowChunks * sizeof(float4);
  }

  [[nodiscard]] KOPS_HOST_DEVICE float4* row(int slab, std::int64_t row_index) const {
    return chunks + (slab * index.count + row_index) * kRowChunks;
  }

  /// Where, in its slab's row, lane `quad_lane` keeps its part of the 16 channels number `step`.
  KOPS_HOST_DEVICE static int position(std::int64_t row_index, int step, int quad_lane) {
    return ((step % 4) ^ static_cast<int>(row_index & 1)) * kQuadLanes + quad_lane;
  }
};

/// `parts` RowSums that lie one after another, on their way to a gradient with 16-byte rows.
struct Rounding {
  RowSums sums;
  int parts = 1;
  float factor = 1;
  Strided<4> gradient;
  std::int64_t channels = 0;
};

/// gradient = factor * (the parts' sum), in f16 or bf16, for the rows inside `side`'s sequences.
void round_row_sums(const Rounding& rounding, const Sequences& side, std::int64_t batch,
                    const Device& device);

}  // namespace kops::cuda
