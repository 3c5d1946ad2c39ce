// What attention needs only in training: dropout and the steps of the backward pass. Every tile is
// laid out with one query to a column.
#pragma once

#include <cstdint>

#include "core/dropout.hpp"
#include "cpu/simd/elementwise.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

/// A plain loop for the compiler to vectorise, so that the generator is written only once.
template <class T>
void draw_dropout(Tile<T> factors, const Draws<T>& draws) {
  const auto [head, queries, first_key, survivor_scale] = draws;
  const std::int64_t padded = round_up(factors.cols, kLanes<T>);
  for (std::int64_t i = 0; i < factors.rows; ++i) {
    T* row = factors.row(i);
    for (std::int64_t j = 0; j < padded; ++j) {
      row[j] = head.keeps(queries[j], first_key + i) ? survivor_scale : 0;
    }
  }
}

template <class T>
void dot_columns(Tile<T> a, Tile<T> b, T* dots) {
  for (std::int64_t j = 0; j < a.cols; j += kLanes<T>) {
    Vector<T> sum = splat(T{0});
    for (std::int64_t i = 0; i < a.rows; ++i) {
      sum = hn::MulAdd(read(a.row(i) + j), read(b.row(i) + j), sum);
    }
    write(dots + j, sum);
  }
}

template <class T>
void recover_weights(Tile<T> scores, const T* lses) {
  transform(scores, [lses](Vector<T> score, std::int64_t, std::int64_t j) HWY_ATTR {
    const Vector<T> exponent = hn::Sub(score, read(lses + j));
    // Not Min, which may drop a NaN.
    Vector<T> weight[]{hn::IfThenZeroElse(hn::Gt(exponent, splat(T{0})), exponent)};
    quick_exp(weight);
    return weight[0];
  });
}

template <class T>
void softmax_gradient(Tile<T> gradients, Tile<T> weights, const T* deltas) {
  transform(gradients, [=](Vector<T> gradient, std::int64_t i, std::int64_t j) HWY_ATTR {
    const Vector<T> weight = read(weights.row(i) + j);
    return hn::IfThenZeroElse(hn::Eq(weight, splat(T{0})),
                              hn::Mul(weight, hn::Sub(gradient, read(deltas + j))));
  });
}

template <class T>
void softcap_slopes(Tile<T> slopes, Tile<T> capped, double limit) {
  const T cap = representable_cap<T>(limit);
  transform(slopes, [=](Vector<T>, std::int64_t i, std::int64_t j) HWY_ATTR {
    const Vector<T> ratio = hn::Div(read(capped.row(i) + j), splat(cap));
    return hn::NegMulAdd(ratio, ratio, splat(T{1}));
  });
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
