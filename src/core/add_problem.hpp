#pragma once

#include "core/strided.hpp"

namespace kops {

/// out = x + y over `rows.count` rows of `length` elements. Never empty. All three share one float
/// type, and `out` may be the same view as `x` or `y`.
struct AddProblem {
  enum Operand : std::uint8_t { kX, kY, kOut, kOperands };

  Strided<1> x, y, out;
  std::int64_t length = 0;
  LoopNest<kOperands> rows;

  auto outputs() { return std::array{&out.data}; }
};

}  // namespace kops
