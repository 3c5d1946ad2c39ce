// What the block-sparse products share.
#pragma once

#include <cstdint>

#include "core/layout_plan.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"
#include "cpu/sparse/lines.hpp"

namespace kops::cpu {

/// The threads for a product that spends `length` multiply-adds on each stored element.
inline std::int64_t product_workers(const LayoutPlan& layout, std::int64_t matrices,
                                    std::int64_t length, const Device& device) {
  constexpr double kMultiplyAddsPerThread = 1 << 19;
  return workers_for(stored_elements(layout) * matrices * length, kMultiplyAddsPerThread, device);
}

/// Makes parts of a tensor, up to `rows` by `cols`, into left operands of Products::multiply. Those
/// may have any strides, so a column-major part is converted as it lies, with no transposition.
template <class T>
class LeftOperands {
 public:
  LeftOperands(std::int64_t rows, std::int64_t cols, Scratch& scratch)
      : upright_(scratch.tile<T>(rows, cols)), flipped_(scratch.tile<T>(cols, rows)) {}

  /// The first `cols` columns of `matrix`. The result lasts until the next call.
  [[nodiscard]] Operand<T> operator()(const Strided<2>& matrix, std::int64_t cols) const {
    if (matrix.stride[0] != 1) return view_or_load(matrix, upright_.first(upright_.rows, cols));
    simd<T>().load(flipped_.row_range(0, cols), transposed(matrix));
    return flipped_.operand().transposed();
  }

 private:
  Tile<T> upright_, flipped_;
};

}  // namespace kops::cpu
