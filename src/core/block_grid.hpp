#pragma once

#include <cstdint>

#include "core/portable.hpp"

namespace kops {

struct LayoutPlan;

/// A layout's 0/1 grid, as bits on the device. It can be passed to a CUDA kernel.
struct BlockGrid {
  static constexpr int kWordBits = 32;

  /// [head, row, word]. Column c is bit c % 32 of word c / 32.
  const std::uint32_t* bits = nullptr;
  /// Zero when every head has the same grid.
  std::int64_t head_words = 0;
  int row_words = 0;
  /// log2 of the block size.
  int shift = 0;
  /// The rest of the layout, for host code. Null when there is no layout.
  const LayoutPlan* plan = nullptr;

  KOPS_HOST_DEVICE explicit operator bool() const { return plan != nullptr; }

  [[nodiscard]] KOPS_HOST_DEVICE bool has_block(std::int64_t head, std::int64_t row,
                                                std::int64_t column) const {
    const std::uint32_t word = bits[head * head_words + row * row_words + column / kWordBits];
    return (word >> (column % kWordBits) & 1) != 0;
  }

  /// Whether element (i, j), which the grid must cover, exists. Without a layout all do.
  [[nodiscard]] KOPS_HOST_DEVICE bool keeps(std::int64_t head, std::int64_t i,
                                            std::int64_t j) const {
    return !*this || has_block(head, i >> shift, j >> shift);
  }
};

}  // namespace kops
