#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/matrices.hpp"

namespace kops::cpu {

/// Cuts the innermost loop of a nest of rows into groups, so that each group is a strided matrix.
template <int Operands>
class RowGroups {
 public:
  using Offsets = typename LoopNest<Operands>::Offsets;

  struct Group {
    std::int64_t rows;
    Offsets offsets, strides;

    /// This group's rows of the operand numbered `operand`, whose very first row is `row`.
    [[nodiscard]] Strided<2> of(const Strided<1>& row, int operand) const {
      return row ? stacked(row.shifted(offsets[operand]), strides[operand]) : Strided<2>{};
    }
  };

  /// The most rows that a group can have.
  static std::int64_t longest(const LoopNest<Operands>& nest) {
    return nest.rank == 0 ? 1 : nest.extent[nest.rank - 1];
  }

  static Offsets row_strides(const LoopNest<Operands>& nest) {
    return nest.rank == 0 ? Offsets{} : nest.stride[nest.rank - 1];
  }

  RowGroups(const LoopNest<Operands>& nest, std::int64_t size)
      : nest_(nest), size_(size), extent_(longest(nest)), per_loop_(ceil_div(extent_, size)) {}

  [[nodiscard]] std::int64_t count() const { return nest_.count / extent_ * per_loop_; }

  Group operator[](std::int64_t index) const {
    const std::int64_t begin = index % per_loop_ * size_;
    return {std::min(size_, extent_ - begin), nest_.offsets(index / per_loop_ * extent_ + begin),
            row_strides(nest_)};
  }

 private:
  const LoopNest<Operands>& nest_;
  std::int64_t size_, extent_, per_loop_;
};

}  // namespace kops::cpu
