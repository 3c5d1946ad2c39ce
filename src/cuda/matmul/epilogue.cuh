// From a sum of products to an element of `out`, for any strides and type.
#pragma once

#include "core/matmul_problem.hpp"
#include "cuda/element.cuh"
#include "cuda/ptx/math.cuh"

namespace kops::cuda {

/// The normal distribution's cumulative function, in a third of erfc's instructions.
__device__ __forceinline__ float quick_normal_cdf(float x) {
  // With t = 1 / (1 + 5 |x| / 16), the tail is t * p(t) * exp(-x^2 / 2). p is a minimax fit for |x|
  // up to 14, past which the tail underflows, and is good to 3.1e-7 of its value.
  constexpr float kCoefficients[] = {0.0352623053F, -0.13551636F, 0.139841035F, -0.00402378431F,
                                     0.105123952F,  0.109761231F, 0.124888346F, 0.124663375F};
  const float t = __fdividef(1, 1 + 0.3125F * fabsf(x));
  float p = kCoefficients[0];
#pragma unroll
  for (int i = 1; i < 8; ++i) {
    p = p * t + kCoefficients[i];
  }
  const float tail = t * p * ptx::exp2(-ptx::kLog2E / 2 * x * x);
  return x < 0 ? tail : 1 - tail;
}

/// `kQuick`, for floats, gives up a few ulp for short code with no branch and no call.
template <bool kQuick = false, class Value>
__device__ Value activate(Activation activation, Value x) {
  const auto times_logistic = [x](Value gate) {
    if constexpr (kQuick) {
      return __fdividef(x, 1 + ptx::exp2(-ptx::kLog2E * gate));
    } else {
      return x / (1 + exp(-gate));
    }
  };
  constexpr auto kSqrtHalf = static_cast<Value>(0.70710678118654752440);
  constexpr auto kSqrtEightOverPi = static_cast<Value>(1.59576912160573071176);
  constexpr auto kCubic = static_cast<Value>(0.044715);
  // erfc and the logistic form of tanh do not cancel for negative x.
  switch (activation) {
    case Activation::relu: return x < 0 ? 0 : x;  // keeps NaN, which fmax would not
    case Activation::gelu: return kQuick ? x * quick_normal_cdf(x) : x * (erfc(-x * kSqrtHalf) / 2);
    case Activation::gelu_tanh: return times_logistic(kSqrtEightOverPi * (x + kCubic * x * x * x));
    case Activation::silu: return times_logistic(x);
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
