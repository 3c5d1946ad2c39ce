#pragma once

#include <array>
#include <climits>
#include <cstdint>

#include "core/strided.hpp"
#include "cuda/divisor.hpp"

namespace kops::cuda {

/// LoopNest::offsets() for kernels that cannot afford its 64-bit divisions: up to kMaxRows rows,
/// one operand at a time, and in bytes. A nest of one loop costs a single product.
template <int Operands>
class RowOffsets {
 public:
  /// Leaves room to round a count of rows up to whole blocks.
  static constexpr std::int64_t kMaxRows = INT_MAX - 4096;

  RowOffsets(const LoopNest<Operands>& rows, const std::array<int, Operands>& element_sizes)
      : inner_loops_(rows.rank - 1) {
    for (int axis = 0; axis < rows.rank; ++axis) {
      if (axis > 0) extents_[axis] = Divisor(static_cast<int>(rows.extent[axis]));
      for (int operand = 0; operand < Operands; ++operand) {
        strides_[axis][operand] = rows.stride[axis][operand] * element_sizes[operand];
      }
    }
  }

  [[nodiscard]] __device__ __forceinline__ std::int64_t of(int row, int operand) const {
    std::int64_t offset = 0;
#pragma unroll 1
    for (int axis = inner_loops_; axis > 0; --axis) {
      offset += static_cast<unsigned>(row % extents_[axis]) * strides_[axis][operand];
      row = row / extents_[axis];
    }
    return offset + static_cast<unsigned>(row) * strides_[0][operand];
  }

 private:
  int inner_loops_;
  std::array<std::array<std::int64_t, Operands>, kMaxRank> strides_{};
  std::array<Divisor, kMaxRank> extents_;
};

}  // namespace kops::cuda
