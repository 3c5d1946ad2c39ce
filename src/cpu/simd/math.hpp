// exp and what follows from it, for float and double. NaN in gives NaN out.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

template <class T>
struct ExpConstants {
  static constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  /// Adding this rounds to an integer and leaves it, biased, in the lowest bits.
  static constexpr T kRounder = T{1.5} * (std::uint64_t{1} << kMantissaBits) + kBias;
  /// ln 2 in two parts, the first short enough that its product with an exponent is exact.
  static constexpr T kLn2High = 0.693145751953125;
  static constexpr T kLn2Low = 1.42860682030941723212e-6;
  /// exp of anything less is subnormal, which is slow, and counts as zero.
  static constexpr T kLowest = (1 - kBias) * std::numbers::ln2_v<T>;
  /// For |r| <= ln(2) / 2, Taylor's series of this degree is good to a tenth of an ulp.
  static constexpr int kDegree = std::is_same_v<T, float> ? 7 : 13;
  static constexpr auto kInverseFactorials = [] {
    std::array<T, kDegree + 1> inverses{1};
    double factorial = 1;
    for (int n = 1; n <= kDegree; ++n) {
      factorial *= n;
      inverses[n] = 1 / factorial;
    }
    return inverses;
  }();
};

/// exp(x) = power * (1 + excess).
template <class V>
struct SplitExp {
  V power, excess;
};

/// x = n ln 2 + r, as 2^n and a rough r that leaves out the rest of ln 2.
template <class V>
struct ReducedExponent {
  V n, power, r;
};

/// For kLowest <= x <= 0.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE ReducedExponent<V> reduce_exponent(V x, T most_of_ln2) {
  using Constants = ExpConstants<T>;
  const V biased = hn::MulAdd(x, splat(std::numbers::log2e_v<T>), splat(Constants::kRounder));
  const V n = hn::Sub(biased, splat(Constants::kRounder));
  const auto exponent = hn::BitCast(hn::RebindToUnsigned<Tag<T>>(), biased);
  return {n, hn::BitCast(Tag<T>(), hn::ShiftLeft<Constants::kMantissaBits>(exponent)),
          hn::NegMulAdd(n, splat(most_of_ln2), x)};
}

/// For kLowest <= x <= 0.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE SplitExp<V> split_exp(V x) {
  using Constants = ExpConstants<T>;
  const auto [n, power, rough] = reduce_exponent(x, Constants::kLn2High);
  const V r = hn::NegMulAdd(n, splat(Constants::kLn2Low), rough);

  V series = splat(Constants::kInverseFactorials[Constants::kDegree]);
  HWY_UNROLL(16)
  for (int degree = Constants::kDegree - 1; degree >= 1; --degree) {
    series = hn::MulAdd(series, r, splat(Constants::kInverseFactorials[degree]));
  }
  return {power, hn::Mul(series, r)};
}

/// For x <= 0.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V exp(V x) {
  const auto [power, excess] = split_exp(x);
  const auto underflows = hn::Lt(x, splat(ExpConstants<T>::kLowest));
  return hn::IfThenZeroElse(underflows, hn::MulAdd(power, excess, power));
}

/// exp for the weights of a softmax, in place, where each x <= 0. In f32 it takes three quarters of
/// the steps, and is good to 2 ulp plus a small part of what rounding x has cost already.
template <class V, int Count, class T = hn::TFromV<V>>
HWY_INLINE void quick_exp(V (&x)[Count]) {
  if constexpr (std::is_same_v<T, float> && HWY_NATIVE_FMA) {
    // Fitted for the least relative error in exp(r) over |r| <= ln(2) / 2.
    constexpr std::array kHighestFirst{0.008290229F, 0.041898392F, 0.1666764F,
                                       0.49999145F,  0.9999997F,   1.0F};
    ReducedExponent<V> reduced[Count];
    V series[Count];
    HWY_UNROLL(4)
    for (int n = 0; n < Count; ++n) {
      reduced[n] = reduce_exponent(x[n], std::numbers::ln2_v<T>);
      series[n] = splat(kHighestFirst[0]);
    }
    HWY_UNROLL(8)
    for (std::size_t i = 1; i < kHighestFirst.size(); ++i) {
      HWY_UNROLL(4)
      for (int n = 0; n < Count; ++n) {
        series[n] = hn::MulAdd(series[n], reduced[n].r, splat(kHighestFirst[i]));
      }
    }
    HWY_UNROLL(4)
    for (int n = 0; n < Count; ++n) {
      const auto underflows = hn::Lt(x[n], splat(ExpConstants<T>::kLowest));
      x[n] = hn::IfThenZeroElse(underflows, hn::Mul(series[n], reduced[n].power));
    }
  } else {
    for (V& value : x) {
      value = exp(value);
    }
  }
}

/// Goes through exp(-2|x|) - 1, which stays accurate near zero.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V tanh(V x) {
  const V one = splat(T{1});
  const V exponent = hn::Mul(hn::Abs(x), splat(T{-2}));
  const auto [power, excess] = split_exp(exponent);
  const V less_one = hn::MulAdd(power, excess, hn::Sub(power, one));
  const V magnitude = hn::Div(less_one, hn::Sub(splat(T{-2}), less_one));
  const auto saturates = hn::Lt(exponent, splat(ExpConstants<T>::kLowest));
  return hn::CopySign(hn::IfThenElse(saturates, one, magnitude), x);
}

template <class V, class T = hn::TFromV<V>>
HWY_INLINE V sigmoid(V x) {
  const V one = splat(T{1});
  const V small = exp(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(T{0})), small, one), hn::Add(one, small));
}

/// The standard normal distribution function. Its lower tail at -a is exp(-a^2 / 2) * t * P(t) with
/// t = 1 / (1 + a / 4), where P is the Chebyshev interpolant of degree 8 for 0 <= a <= 13.5. Beyond
/// that the tail is zero in f32.
HWY_INLINE Vector<float> normal_cdf(Vector<float> x) {
  constexpr std::array kHighestFirst{0.029286688F, -0.17007881F, 0.33170146F,
                                     -0.24638745F, 0.22976676F,  0.020996366F,
                                     0.10680633F,  0.09808562F,  0.09982304F};
  const Vector<float> one = splat(1.0F);
  const Vector<float> t = hn::Div(one, hn::MulAdd(hn::Abs(x), splat(0.25F), one));
  Vector<float> series = splat(0.0F);
  for (const float coefficient : kHighestFirst) {
    series = hn::MulAdd(series, t, splat(coefficient));
  }
  const Vector<float> density = exp(hn::Mul(hn::Mul(x, x), splat(-0.5F)));
  const Vector<float> tail = hn::Mul(hn::Mul(series, t), density);
  return hn::IfThenElse(hn::Lt(x, splat(0.0F)), tail, hn::Sub(one, tail));
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
