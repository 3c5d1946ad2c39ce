// From a sum of products to an element of `out`, for any strides and type.
#pragma once

#include "core/matmul_problem.hpp"
#include "cuda/element.cuh"

namespace kops::cuda {

template <class Value>
__device__ Value activate(Activation activation, Value x) {
  constexpr auto kSqrtHalf = static_cast<Value>(0.70710678118654752440);
  constexpr auto kSqrtEightOverPi = static_cast<Value>(1.59576912160573071176);
  constexpr auto kCubic = static_cast<Value>(0.044715);
  // erfc and the logistic form of tanh do not cancel for negative x.
  switch (activation) {
    case Activation::relu: return x < 0 ? 0 : x;  // keeps NaN, which fmax would not
    case Activation::gelu: return x * erfc(-x * kSqrtHalf) / 2;
    case Activation::gelu_tanh: return x / (1 + exp(-kSqrtEightOverPi * (x + kCubic * x * x * x)));
    case Activation::silu: return x / (1 + exp(-x));
    default: return x;
  }
}

using BatchOffsets = LoopNest<MatmulProblem::kOperands>::Offsets;

/// `Accumulator` is float, double or int.
template <class Accumulator>
__device__ void finish_element(const MatmulProblem& problem, const BatchOffsets& batch,
                               std::int64_t i, std::int64_t j, Accumulator sum) {
  const Strided<2> out = problem.out.shifted(batch[MatmulProblem::kOut]);
  if (out.dtype == DType::i32) return store(sum, out, i, j);

  using Value = SumType<Accumulator>;
  Value value = static_cast<Value>(problem.alpha) * static_cast<Value>(sum);
  if (problem.scale_a) value *= load<Value>(problem.scale_a, i);
  if (problem.scale_b) value *= load<Value>(problem.scale_b, j);
  if (problem.k == 0) value = 0;
  if (problem.beta != 0) value += static_cast<Value>(problem.beta) * load<Value>(out, i, j);
  if (problem.bias) value += load<Value>(problem.bias.shifted(batch[MatmulProblem::kBias]), i, j);
  store(activate(problem.activation, value), out, i, j);
}

/// Calls `function` with a std::type_identity of accumulator_type(input).
template <class Function>
void with_accumulator_type(DType input, const Function& function) {
  switch (accumulator_type(input)) {
    case DType::i32: return function(std::type_identity<int>{});
    case DType::f64: return function(std::type_identity<double>{});
    default: return function(std::type_identity<float>{});
  }
}

}  // namespace kops::cuda
