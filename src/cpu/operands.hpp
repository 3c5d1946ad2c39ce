// Brings parts of a caller's tensors to the primitives, with no copy where none is needed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/host.hpp"
#include "cpu/matrices.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// The corner of `matrix` that has the shape of `spare`, as rows of whole vectors: in place if it
/// is that already, and otherwise converted into `spare`.
template <class T>
Operand<T> view_or_load(const Strided<2>& matrix, Tile<T> spare) {
  const Products<T>& products = simd<T>();
  if (has_rows_of<T>(matrix) && spare.cols % products.lanes == 0) {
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

/// Writes the transpose of `from` to the corner of `to`, and returns that corner.
template <class T>
Tile<T> transpose_into(Tile<T> to, Tile<T> from) {
  const Tile<T> result = to.first(from.cols, from.rows);
  simd<T>().load(result, transposed(from.strided()));
  return result;
}

/// Stores to any float type that is no wider than the tile's.
template <class T>
void store_rounded(const Strided<2>& to, Tile<T> from) {
  if (kDTypeOf<T> == DType::f32 || to.dtype == DType::f64) return simd<T>().store(to, from);
  constexpr std::int64_t kChunk = 4 * kWidestVector;
  std::array<float, kChunk> narrow{};
  for (std::int64_t i = 0; i < from.rows; ++i) {
    for (std::int64_t j = 0; j < from.cols; j += kChunk) {
      const std::int64_t count = std::min(kChunk, from.cols - j);
      std::transform(from.row(i) + j, from.row(i) + j + count, narrow.begin(),
                     [](T value) { return static_cast<float>(value); });
      simd<float>().store(corner(to, i, j), {narrow.data(), 1, count, 0});
    }
  }
}

/// One element of any float type.
inline double read_float(std::byte* address, DType dtype) {
  std::array<double, kLineBytes / sizeof(double)> vector{};
  simd<double>().load({vector.data(), 1, 1, 0}, {address, dtype, {}, true});
  return vector[0];
}

inline void write_float(std::byte* address, DType dtype, double value) {
  std::array<double, kLineBytes / sizeof(double)> vector{value};
  store_rounded<double>({address, dtype, {}, true}, {vector.data(), 1, 1, 0});
}

}  // namespace kops::cpu
