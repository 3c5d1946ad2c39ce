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

/// dx = scale * out * (dout - sum(out * dout)); with `log`, scale * (dout - exp(out) * sum(dout)).
/// Entries that `mask` hides get zero and enter no sum, whatever they hold. Never empty. All three
/// have one type, and `dx` may be the same view as either input.
struct SoftmaxBackwardProblem {
  enum Operand : std::uint8_t { kDout, kOut, kDx, kMask, kOperands };

  Strided<1> dout, out, dx, mask;
  std::int64_t length = 0;
  LoopNest<kOperands> rows;
  double scale = 1;
  bool log = false;

  auto outputs() { return std::array{&dx.data}; }
};

}  // namespace kops
