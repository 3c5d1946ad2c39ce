#pragma once

#include "core/strided.hpp"

namespace kops {

/// Softmax of scale * x + bias over `rows.count` rows of `length` elements. Never empty. `out` has
/// the type of `x` and may be the same view.
struct SoftmaxProblem {
  enum Operand : std::uint8_t { kX, kOut, kBias, kMask, kOperands };

  Strided<1> x, out, bias, mask;
  std::int64_t length = 0;
  LoopNest<kOperands> rows;
  double scale = 1;
  bool log = false;

  auto outputs() { return std::array{&out.data}; }
};

}  // namespace kops
