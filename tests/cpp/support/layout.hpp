// How a tensor lies in memory. Axes are negative, counted from the end, so that one layout serves
// every rank; an axis that a tensor lacks is ignored.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/text.hpp"

namespace kops_test {

struct Layout {
  /// This axis and the one before it trade places: -1 transposes a matrix.
  int swapped_axis = 0;
  /// The innermost stride.
  int step = 1;
  /// Unused elements after each innermost run.
  int padding = 0;
  /// Gets a negative stride.
  int reversed_axis = 0;
  /// Gets a zero stride. For inputs only.
  int repeated_axis = 0;
  /// Becomes outermost, with a stride that takes its last index past 2^31 elements.
  int far_axis = 0;
  /// Elements before the first, passed as byte_offset.
  int offset = 0;
  /// Bytes added to the data pointer.
  int misalignment = 0;
  /// Axes of size 1 get arbitrary strides.
  bool odd_unit_strides = false;
  bool null_strides = false;
};

constexpr Layout kTransposed{.swapped_axis = -1};
/// [B, H, S, D] in memory, seen as [B, S, H, D].
constexpr Layout kHeadsFirst{.swapped_axis = -2};

inline constexpr std::array kOutputLayouts{
    Layout{.null_strides = true},
    kTransposed,
    kHeadsFirst,
    Layout{.step = 2},
    Layout{.padding = 8},
    Layout{.padding = 3},
    Layout{.swapped_axis = -1, .padding = 8},
    Layout{.reversed_axis = -1},
    Layout{.reversed_axis = -2},
    Layout{.reversed_axis = -3},
    Layout{.offset = 8},
    Layout{.offset = 1},
    Layout{.misalignment = 1},
    Layout{.odd_unit_strides = true},
};

inline constexpr std::array kRepeatingLayouts{
    Layout{.repeated_axis = -1},
    Layout{.repeated_axis = -2},
    Layout{.repeated_axis = -3},
};

inline constexpr auto kInputLayouts = [] {
  std::array<Layout, kOutputLayouts.size() + kRepeatingLayouts.size()> all;
  std::copy(kRepeatingLayouts.begin(), kRepeatingLayouts.end(),
            std::copy(kOutputLayouts.begin(), kOutputLayouts.end(), all.begin()));
  return all;
}();

Shape strides_of(const Shape& shape, const Layout& layout);
std::int64_t count_of(const Shape& shape);
/// NumPy's broadcasting of two shapes that agree.
Shape broadcast(Shape first, Shape second);
/// The index of the `flat`th element in row-major order.
Shape unravel(std::int64_t flat, const Shape& shape);

}  // namespace kops_test
