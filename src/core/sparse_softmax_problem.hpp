// Softmax over the stored entries of each row. The sparse tensors are [batch, block, row, column],
// of one float type, and never empty; but block rows, and whole heads, may be.
#pragma once

#include "core/layout_plan.hpp"
#include "core/strided.hpp"

namespace kops {

/// out = softmax(scale * x + bias + key_bias). `out` may be the same view as `x`. A hidden entry
/// gives zero whatever `x` holds there. A row with nothing but those and -inf keeps nothing.
struct SparseSoftmaxProblem {
  /// Larger than any column, and safe to add a row to.
  static constexpr int kNotCausal = 1 << 30;

  std::int64_t batch = 0, heads = 0;
  Strided<4> x, out;
  /// [batch, head, i, j] of the dense matrix.
  Strided<4> bias, mask;
  /// [batch, j].
  Strided<2> key_bias;
  const LayoutPlan* layout = nullptr;
  double scale = 1;
  /// Row i hides the columns j > i + diagonal. At least -kNotCausal.
  int diagonal = kNotCausal;
  /// What fills a row that keeps nothing: zero, or NaN.
  float hidden_row = 0;

  auto outputs() { return std::array{&out.data}; }
};

/// dx = scale * out * (dout - sum(out * dout)). `dx` may be the same view as either input.
struct SparseSoftmaxBackwardProblem {
  std::int64_t batch = 0, heads = 0;
  Strided<4> dout, out, dx;
  const LayoutPlan* layout = nullptr;
  double scale = 1;

  auto outputs() { return std::array{&dx.data}; }
};

}  // namespace kops
