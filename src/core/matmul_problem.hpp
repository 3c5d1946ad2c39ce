#pragma once

#include "core/strided.hpp"

namespace kops {

enum class Activation : std::uint8_t { none, relu, gelu, gelu_tanh, silu };

/// For each of `batches.count` batches,
///   out[i, j] = activation(alpha * scale_a[i] * scale_b[j] * sum_k a[i, k] * b[k, j]
///                          + beta * out[i, j] + bias[i, j]).
/// Only `k` may be zero. Vectors have become matrices, and batches that share `b` are folded into
/// `m` where strides allow. An int32 `out` is the bare sum, and wraps on overflow.
struct MatmulProblem {
  enum Operand : std::uint8_t { kA, kB, kOut, kBias, kOperands };

  std::int64_t m = 0, n = 0, k = 0;
  /// `a` and `b` share a type, but for the two fp8 types, which mix.
  Strided<2> a, b, out, bias;
  /// f32, the same for every batch.
  Strided<1> scale_a, scale_b;
  LoopNest<kOperands> batches;
  double alpha = 1;
  double beta = 0;
  Activation activation = Activation::none;
  bool tf32 = false;

  auto inputs() { return std::array{&a.data, &b.data}; }
  auto outputs() { return std::array{&out.data}; }
};

}  // namespace kops
