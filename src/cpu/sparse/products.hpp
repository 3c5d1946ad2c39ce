// What the block-sparse products share.
#pragma once

#include <cstdint>
#include <vector>

#include "core/layout_plan.hpp"
#include "cpu/operands.hpp"
#include "cpu/packing.hpp"
#include "cpu/plan.hpp"
#include "cpu/sparse/lines.hpp"

namespace kops::cpu {

/// The threads for a product that spends `length` multiply-adds on each stored element.
inline std::int64_t product_workers(const LayoutPlan& layout, std::int64_t matrices,
                                    std::int64_t length, const Device& device) {
  constexpr double kMultiplyAddsPerThread = 1 << 19;
  return workers_for(stored_elements(layout) * matrices * length, kMultiplyAddsPerThread, device);
}

/// config(size, group) for two sizes of block, best guess first. Where those use dot instructions,
/// a third does without. The group becomes the plan's variant.
template <class MakeConfig>
std::vector<Config> product_configs(DType dtype, std::int64_t first_size, std::int64_t second_size,
                                    const MakeConfig& config) {
  const std::int64_t group = dot_group(dtype);
  std::vector<Config> result{config(first_size, group), config(second_size, group)};
  if (group > 1) result.push_back(config(first_size, 1));
  return result;
}

/// Makes parts of a tensor, up to `rows` by `cols`, into left operands of Packing::multiply. Those
/// may have any strides, so a column-major part is converted as it lies, with no transposition.
template <class T>
class LeftOperands {
 public:
  LeftOperands(Packing<T> packing, std::int64_t rows, std::int64_t cols, Scratch& scratch)
      : packing_(packing),
        upright_(scratch.tile<T>(rows, cols)),
        flipped_(scratch.tile<T>(cols, rows)) {}

  /// The first `cols` columns of `matrix`. The result lasts until the next call.
  [[nodiscard]] Operand<T> operator()(const Strided<2>& matrix, std::int64_t cols) const {
    if (matrix.stride[0] != 1) return packing_.left(matrix, upright_.first(upright_.rows, cols));
    packing_.right(flipped_, transposed(matrix), cols);
    return flipped_.operand().transposed();
  }

 private:
  Packing<T> packing_;
  Tile<T> upright_, flipped_;
};

}  // namespace kops::cpu
