// Primitives that change each element of a tile on its own.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "cpu/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

template <class T, class Function>
HWY_INLINE void combine_with(Tile<T> tile, Operand<T> operand, const Function& function) {
  if (operand.col_stride == 0) {
    transform(tile, [&](Vector<T> x, std::int64_t i, std::int64_t) HWY_ATTR {
      return function(x, splat(operand.data[i * operand.row_stride]));
    });
  } else {
    transform(tile, [&](Vector<T> x, std::int64_t i, std::int64_t j) HWY_ATTR {
      return function(x, read(operand.data + i * operand.row_stride + j));
    });
  }
}

template <class T>
void combine(Combine how, Tile<T> tile, Operand<T> operand) {
  using V = Vector<T>;
  switch (how) {
    case Combine::add:
      return combine_with(tile, operand, [](V x, V y) HWY_ATTR { return hn::Add(x, y); });
    case Combine::multiply:
      return combine_with(tile, operand, [](V x, V y) HWY_ATTR { return hn::Mul(x, y); });
    case Combine::mask:
      return combine_with(tile, operand, [](V x, V keep) HWY_ATTR {
        return hn::IfThenElse(hn::Eq(keep, splat(T{0})), minus_infinity<T>(), x);
      });
    case Combine::keep:
      return combine_with(tile, operand, [](V x, V keep) HWY_ATTR {
        return hn::IfThenZeroElse(hn::Eq(keep, splat(T{0})), x);
      });
  }
}

inline void gelu(Tile<float> tile) {
  transform(tile, [](Vector<float> x, auto...) HWY_ATTR { return hn::Mul(x, normal_cdf(x)); });
}

/// Through erfc, which keeps the negative tail accurate.
inline void gelu(Tile<double> tile) {
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    for (double* x = tile.row(i); x != tile.row(i) + tile.cols; ++x) {
      *x *= std::erfc(-*x / std::numbers::sqrt2) / 2;
    }
  }
}

/// (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
template <class V, class T = hn::TFromV<V>>
HWY_INLINE V gelu_tanh(V x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const V factor = hn::MulAdd(hn::Mul(x, x), splat<T>(kLinear * 0.044715), splat<T>(kLinear));
  return hn::Mul(x, sigmoid(hn::Mul(x, factor)));
}

template <class T>
void activate(Activation activation, Tile<T> tile) {
  using V = Vector<T>;
  switch (activation) {
    case Activation::none: return;
    case Activation::relu:
      // Not Max, which may drop a NaN.
      return transform(tile, [](V x, auto...) HWY_ATTR {
        return hn::IfThenZeroElse(hn::Lt(x, splat(T{0})), x);
      });
    case Activation::gelu: return gelu(tile);
    case Activation::gelu_tanh:
      return transform(tile, [](V x, auto...) HWY_ATTR { return gelu_tanh(x); });
    case Activation::silu:
      return transform(tile, [](V x, auto...) HWY_ATTR { return hn::Mul(x, sigmoid(x)); });
  }
}

/// A cap that rounded to zero or infinity would give NaN.
template <class T>
T representable_cap(double limit) {
  return static_cast<T>(
      std::clamp<double>(limit, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

template <class T>
void softcap(Tile<T> tile, double limit) {
  const T cap = representable_cap<T>(limit);
  transform(tile, [cap](Vector<T> x, auto...)
                      HWY_ATTR { return hn::Mul(splat(cap), tanh(hn::Div(x, splat(cap)))); });
}

template <class T>
void apply_positions(Tile<T> scores, const Positions<T>& positions) {
  transform(scores, [positions](Vector<T> score, std::int64_t i, std::int64_t j) HWY_ATTR {
    const Vector<T> offset = hn::Sub(read(positions.queries + j), splat(static_cast<T>(i)));
    if (positions.slopes != nullptr) {
      const Vector<T> distance = hn::Abs(hn::Add(offset, splat(positions.distance)));
      score = hn::NegMulAdd(read(positions.slopes + j), distance, score);
    }
    const auto hidden = hn::Or(hn::Lt(offset, splat(positions.min_offset)),
                               hn::Gt(offset, splat(positions.max_offset)));
    return hn::IfThenElse(hidden, minus_infinity<T>(), score);
  });
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
