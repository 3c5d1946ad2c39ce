// Block-sparse products. Every tensor has one float type, and the result is never empty. A dense
// one is [batch, head, row, column], and a sparse one [batch, block, row, column].
#pragma once

#include "core/layout_plan.hpp"
#include "core/strided.hpp"

namespace kops {

/// out = the layout's blocks of a @ b. Only `k` may be zero.
struct SddProblem {
  std::int64_t batch = 0, heads = 0, k = 0;
  Strided<4> a, b, out;
  const LayoutPlan* layout = nullptr;
  bool tf32 = false;

  auto outputs() { return std::array{&out.data}; }
};

/// out = sparse @ dense, which has `n` columns. DDS arrives here transposed, so any operand may be
/// row-major or column-major. There may be no blocks at all; empty lines give zeros.
struct DsdProblem {
  std::int64_t batch = 0, heads = 0, n = 0;
  /// The last two strides of `sparse` are already swapped if it is transposed.
  Strided<4> sparse, dense, out;
  const LayoutPlan* layout = nullptr;
  bool transposed = false;
  bool tf32 = false;

  auto outputs() { return std::array{&out.data}; }

  /// Its lines are the block rows of `out`.
  [[nodiscard]] const LayoutWalk& walk() const {
    return transposed ? layout->by_column : layout->by_row;
  }
};

}  // namespace kops
