// Whether tensors can move as 16-byte vectors.
#pragma once

#include <cstdint>

#include "core/dtype.hpp"
#include "core/strided.hpp"

namespace kops::cuda {

constexpr int kVectorBytes = 16;

/// Whether each row, of `length` elements along the last axis, is made of whole aligned vectors.
template <int Rank>
bool has_vector_rows(const Strided<Rank>& array, std::int64_t length) {
  std::int64_t element_bits = length;
  for (int axis = 0; axis < Rank - 1; ++axis) {
    element_bits |= array.stride[axis];
  }
  return array.stride[Rank - 1] == 1 &&
         common_alignment(kVectorBytes, array.data, element_bits * size_of(array.dtype)) ==
             kVectorBytes;
}

/// Whether every row of operand `left` is cut as the same row of `right` is.
template <int Operands>
bool splits_alike(const Strided<1>& left, int left_index, const Strided<1>& right, int right_index,
                  const LoopNest<Operands>& rows) {
  const int size = size_of(left.dtype);
  const auto address = [](const Strided<1>& array) {
    return reinterpret_cast<std::uintptr_t>(array.data);
  };
  std::uintptr_t drift = address(left) - address(right);
  for (int axis = 0; axis < rows.rank; ++axis) {
    drift |= (rows.stride[axis][left_index] - rows.stride[axis][right_index]) * size;
  }
  return is_aligned(left.data, size) && drift % kVectorBytes == 0;
}

}  // namespace kops::cuda
