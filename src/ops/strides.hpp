// Turns tensors into the strided arrays and loop nests that problems are made of.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/strided.hpp"
#include "core/tensor.hpp"

namespace kops::ops {

/// A tensor seen through the last `Rank` of `strides`. Missing outer axes get a stride of zero.
template <int Rank>
Strided<Rank> strided(const Tensor& tensor, const Dims& strides) {
  Strided<Rank> result{tensor.data, tensor.dtype, {}, static_cast<bool>(tensor)};
  for (int axis = -std::min(Rank, strides.size()); axis < 0; ++axis) {
    result.stride[Rank + axis] = strides[axis];
  }
  return result;
}

template <int Rank>
Strided<Rank> strided(const Tensor& tensor) {
  return strided<Rank>(tensor, tensor.strides);
}

/// The fewest loops that cover a non-empty `shape`, in the memory order of operand `leader`.
template <int Operands>
LoopNest<Operands> make_nest(const Dims& shape, const std::array<Dims, Operands>& strides,
                             int leader) {
  std::array<int, kMaxRank> axes{};
  int count = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes[count++] = axis;
  }
  std::sort(axes.begin(), axes.begin() + count, [&](int left, int right) {
    return std::abs(strides[leader][left]) > std::abs(strides[leader][right]);
  });

  LoopNest<Operands> nest;
  for (int position = 0; position < count; ++position) {
    const int axis = axes[position];
    bool continues_outer = nest.rank > 0;
    for (int operand = 0; operand < Operands && continues_outer; ++operand) {
      continues_outer = nest.stride[nest.rank - 1][operand] == strides[operand][axis] * shape[axis];
    }
    if (!continues_outer) nest.extent[nest.rank++] = 1;
    nest.extent[nest.rank - 1] *= shape[axis];
    nest.count *= shape[axis];
    for (int operand = 0; operand < Operands; ++operand) {
      nest.stride[nest.rank - 1][operand] = strides[operand][axis];
    }
  }
  return nest;
}

}  // namespace kops::ops
