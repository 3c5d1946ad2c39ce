// Brings parts of a caller's tensors to the primitives, with no copy where none is needed.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/host.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// The corner of `matrix` that has the shape of `spare`, as rows of whole vectors: in place if it
/// is that already, and otherwise converted into `spare`.
template <class T>
Operand<T> view_or_load(const Strided<2>& matrix, Tile<T> spare) {
  const Products<T>& products = simd<T>();
  if (matrix.dtype == kDTypeOf<T> && matrix.stride[1] == 1 && spare.cols % products.lanes == 0 &&
      is_aligned(matrix.data, sizeof(T))) {
    return {reinterpret_cast<const T*>(matrix.data), matrix.stride[0], 1};
  }
  products.load(spare, matrix);
  return spare.operand();
}

/// Combines `tile` with the corner of `matrix`, of which a repeated row or column is read once.
/// `spare` is at least as large as `tile`.
template <class T>
void combine_with(Combine how, Tile<T> tile, const Strided<2>& matrix, Tile<T> spare) {
  const bool same_rows = matrix.stride[0] == 0;
  const bool same_cols = matrix.stride[1] == 0;
  Operand<T> operand =
      view_or_load(matrix, spare.first(same_rows ? 1 : tile.rows, same_cols ? 1 : tile.cols));
  if (same_rows) operand.row_stride = 0;
  if (same_cols) operand.col_stride = 0;
  simd<T>().combine(how, tile, operand);
}

template <class T>
void scale_by(double factor, Tile<T> tile) {
  const auto value = static_cast<T>(factor);
  if (value != 1) simd<T>().combine(Combine::multiply, tile, Operand<T>::scalar(value));
}

/// Clears the padding too.
template <class T>
void clear(Tile<T> tile) {
  const std::int64_t padded = round_up(tile.cols, simd<T>().lanes);
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    std::fill_n(tile.row(i), padded, T{0});
  }
}

}  // namespace kops::cpu
