// Finds matrices in a caller's tensors.
#pragma once

#include <cstdint>

#include "core/strided.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// The part of a matrix that starts at element (i, j).
inline Strided<2> corner(const Strided<2>& matrix, std::int64_t i, std::int64_t j) {
  return matrix.shifted(i * matrix.stride[0] + j * matrix.stride[1]);
}

/// Whether each row is an array of T.
template <class T>
bool has_rows_of(const Strided<2>& matrix) {
  return matrix.dtype == kDTypeOf<T> && matrix.stride[1] == 1 && is_aligned(matrix.data, sizeof(T));
}

/// The matrix whose rows are copies of `row`, each `row_stride` elements after the last.
inline Strided<2> stacked(const Strided<1>& row, std::int64_t row_stride) {
  return {row.data, row.dtype, {row_stride, row.stride[0]}, row.present};
}

/// The [row, channel] matrix of one head of q, k, v or out, from a given row on.
inline Strided<2> head_rows(const Strided<4>& tensor, std::int64_t entry, std::int64_t row,
                            std::int64_t head) {
  return {tensor.at(entry, row, head), tensor.dtype, {tensor.stride[1], tensor.stride[3]}, true};
}

/// One matrix of a tensor whose last two axes are rows and columns, from element (i, j) on.
inline Strided<2> matrix_at(const Strided<4>& tensor, std::int64_t entry, std::int64_t index,
                            std::int64_t i = 0, std::int64_t j = 0) {
  return {tensor.at(entry, index, i, j), tensor.dtype, {tensor.stride[2], tensor.stride[3]}, true};
}

}  // namespace kops::cpu
