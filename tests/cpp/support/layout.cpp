#include "support/layout.hpp"

#include <functional>
#include <numeric>
#include <utility>

namespace kops_test {

Shape strides_of(const Shape& shape, const Layout& layout) {
  const int rank = static_cast<int>(shape.size());
  std::vector<int> inner_first(rank);
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (layout.swapped_axis != 0 && -layout.swapped_axis < rank) {
    std::swap(inner_first[-layout.swapped_axis - 1], inner_first[-layout.swapped_axis]);
  }

  Shape strides(rank);
  std::int64_t stride = layout.step;
  for (const int axis : inner_first) {
    const int from_end = axis - rank;
    if (from_end == layout.repeated_axis) continue;
    if (from_end == layout.far_axis) {
      // A multiple of 256 keeps the fast kernels interested.
      strides[axis] = ((std::int64_t{1} << 31) / (shape[axis] - 1) / 256 + 1) * 256;
      continue;
    }
    strides[axis] = from_end == layout.reversed_axis ? -stride : stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
    if (axis == inner_first.front()) stride += layout.padding;
    if (layout.odd_unit_strides && shape[axis] == 1) strides[axis] = axis % 2 == 0 ? 12345 : -7;
  }
  return strides;
}

std::int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Shape broadcast(Shape first, Shape second) {
  if (first.size() < second.size()) std::swap(first, second);
  const std::size_t extra = first.size() - second.size();
  for (std::size_t axis = 0; axis < second.size(); ++axis) {
    if (second[axis] != 1) first[extra + axis] = second[axis];
  }
  return first;
}

Shape unravel(std::int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return index;
}

}  // namespace kops_test
