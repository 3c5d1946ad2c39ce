// The small matrices that kernels compute on, and the scratch memory that holds them.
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

/// Hands out dirty, line-aligned pieces of a workspace. Without one it only adds up their sizes,
/// so the code that lays a workspace out also measures it.
class Scratch {
 public:
  explicit Scratch(std::byte* workspace = nullptr) : workspace_(workspace) {}

  [[nodiscard]] std::int64_t used() const { return used_; }

  /// Has room up to a whole number of vectors.
  template <class T>
  T* array(std::int64_t count) {
    std::byte* piece = workspace_ != nullptr ? workspace_ + used_ : nullptr;
    used_ += round_up(count * std::int64_t{sizeof(T)}, kLineBytes);
    return reinterpret_cast<T*>(piece);
  }

  /// Rows lie an odd number of lines apart, so that a column spreads over all the cache's sets.
  template <class T>
  Tile<T> tile(std::int64_t rows, std::int64_t cols) {
    constexpr std::int64_t kPerLine = kLineBytes / sizeof(T);
    const std::int64_t stride = (ceil_div(cols, kPerLine) | 1) * kPerLine;
    return {array<T>(rows * stride), rows, cols, stride};
  }

 private:
  std::byte* workspace_;
  std::int64_t used_ = 0;
};

}  // namespace kops::cpu
