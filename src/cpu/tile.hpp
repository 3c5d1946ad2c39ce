// The small matrices that kernels compute on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/strided.hpp"

namespace kops::cpu {

/// A cache line, which is also the widest vector.
constexpr std::int64_t kLineBytes = 64;
/// In elements.
constexpr std::int64_t kWidestVector = kLineBytes / sizeof(float);

/// The types that sums run in.
template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, float>    ? DType::f32
                           : std::is_same_v<T, double> ? DType::f64
                                                       : DType::i32;

/// A matrix that is only read. A zero stride repeats a row or a column.
template <class T>
struct Operand {
  const T* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;

  static Operand scalar(const T& value) { return {&value, 0, 0}; }
  static Operand per_row(const T* values) { return {values, 1, 0}; }
  static Operand per_column(const T* values) { return {values, 0, 1}; }

  [[nodiscard]] Operand transposed() const { return {data, col_stride, row_stride}; }
};

/// A row-major matrix in scratch memory. Each row has room up to a whole number of vectors, which
/// primitives are free to overwrite.
template <class T>
struct Tile {
  T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t stride = 0;

  [[nodiscard]] T* row(std::int64_t i) const { return data + i * stride; }

  /// The top left corner.
  [[nodiscard]] Tile first(std::int64_t row_count, std::int64_t col_count) const {
    return {data, row_count, col_count, stride};
  }
  [[nodiscard]] Tile row_range(std::int64_t begin, std::int64_t count) const {
    return {row(begin), count, cols, stride};
  }
  /// For most primitives `begin` must be a whole number of vectors.
  [[nodiscard]] Tile col_range(std::int64_t begin, std::int64_t count) const {
    return {data + begin, rows, count, stride};
  }

  [[nodiscard]] Operand<T> operand() const { return {data, stride, 1}; }
  [[nodiscard]] Strided<2> strided() const {
    return {reinterpret_cast<std::byte*>(data), kDTypeOf<T>, {stride, 1}, true};
  }
};

}  // namespace kops::cpu
