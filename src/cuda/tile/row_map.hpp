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

#include "core/attention_problem.hpp"

namespace kops::cuda {

/// A tensor of 16-bit elements with contiguous, aligned rows.
struct RowTensor {
  Strided<4> array;
  std::array<std::int64_t, 4> extents;

  RowTensor(const Strided<4>& array, const Sequences& side, std::int64_t batch, std::int64_t heads,
            std::int64_t channels)
      : array(array), extents{side.packed ? 1 : batch, side.rows, heads, channels} {}
};

struct MappedInputs {
  RowTensor q, k, v;

  explicit MappedInputs(const AttentionProblem& problem)
      : q(problem.q, problem.queries, problem.batch, problem.heads, problem.head_size),
        k(problem.k, problem.keys, problem.batch, problem.kv_heads, problem.head_size),
        v(problem.v, problem.keys, problem.batch, problem.kv_heads, problem.value_size) {}
};

/// Why TMA cannot address one of the tensors, or null.
const char* reject_row_maps(std::initializer_list<RowTensor> tensors);

/// In boxes of `tile_rows` rows and one swizzled slab.
CUtensorMap make_row_map(const RowTensor& rows, int tile_rows);

}  // namespace kops::cuda
