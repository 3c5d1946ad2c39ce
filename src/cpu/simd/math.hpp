// exp and what follows from it, for float and double. NaN in gives NaN out.
#pragma once

#include <array>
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

/// For kLowest <= x <= 0, by x = n ln 2 + r.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE SplitExp<V> split_exp(V x) {
  using Constants = ExpConstants<T>;
  const V biased = hn::MulAdd(x, splat(std::numbers::log2e_v<T>), splat(Constants::kRounder));
  const V n = hn::Sub(biased, splat(Constants::kRounder));
  const V rough = hn::NegMulAdd(n, splat(Constants::kLn2High), x);
  const V r = hn::NegMulAdd(n, splat(Constants::kLn2Low), rough);

  V series = splat(Constants::kInverseFactorials[Constants::kDegree]);
  HWY_UNROLL(16)
  for (int degree = Constants::kDegree - 1; degree >= 1; --degree) {
    series = hn::MulAdd(series, r, splat(Constants::kInverseFactorials[degree]));
  }
  const auto exponent = hn::BitCast(hn::RebindToUnsigned<Tag<T>>(), biased);
  return {hn::BitCast(Tag<T>(), hn::ShiftLeft<Constants::kMantissaBits>(exponent)),
          hn::Mul(series, r)};
}

/// For x <= 0.
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V exp(V x) {
  const auto [power, excess] = split_exp(x);
  const auto underflows = hn::Lt(x, splat(ExpConstants<T>::kLowest));
  return hn::IfThenZeroElse(underflows, hn::MulAdd(power, excess, power));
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
