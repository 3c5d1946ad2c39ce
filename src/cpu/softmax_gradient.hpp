#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/operands.hpp"
#include "cpu/scratch.hpp"

namespace kops::cpu {

/// The gradients of several softmaxes whose entries arrive a tile at a time, one softmax for each
/// row or for each column. Every tile is absorbed before any is differentiated.
template <class T>
class SoftmaxGradient {
 public:
  SoftmaxGradient(Per per, std::int64_t capacity, Scratch& scratch)
      : per_(per), terms_(scratch.tile<T>(2, capacity)), sums_(scratch.array<double>(capacity)) {}

  /// Starts `count` softmaxes afresh.
  void reset(std::int64_t count) {
    count_ = count;
    std::fill_n(sums_, count, 0.0);
  }

  /// Adds dout * weights to the sums. Both tiles are padded with zeros.
  void absorb(Tile<T> dout, Tile<T> weights) const {
    if (per_ == Per::row) {
      for (std::int64_t i = 0; i < count_; ++i) {
        sums_[i] += dot(dout.row(i), weights.row(i), dout.cols);
      }
      return;
    }
    simd<T>().dot_columns(dout, weights, terms_.data);
    for (std::int64_t i = 0; i < count_; ++i) {
      sums_[i] += terms_.data[i];
    }
  }

  /// dout = out * (dout - sum).
  void differentiate(Tile<T> dout, Tile<T> out) const {
    simd<T>().combine(Combine::add, dout, negated_sums());
    simd<T>().combine(Combine::multiply, dout, out.operand());
  }

  /// dout -= exp(out) * sum, for a log-softmax. Overwrites `out`.
  void differentiate_log(Tile<T> dout, Tile<T> out) const {
    clear(terms_);
    simd<T>().exponentiate(per_, out, terms_.row(0), terms_.row(1));
    simd<T>().combine(Combine::multiply, out, negated_sums());
    simd<T>().combine(Combine::add, dout, out.operand());
  }

 private:
  /// In pieces, which keeps a long run of small terms from being rounded away.
  static double dot(const T* left, const T* right, std::int64_t length) {
    constexpr std::int64_t kPiece = 32 * kWidestVector;
    double total = 0;
    for (std::int64_t begin = 0; begin < length; begin += kPiece) {
      T sum = 0;
      simd<T>().add_dots({&sum, 1, 1, 0}, {left + begin, 0, 1}, {right + begin, 0, 1},
                         std::min(kPiece, length - begin));
      total += sum;
    }
    return total;
  }

  [[nodiscard]] Operand<T> negated_sums() const {
    std::transform(sums_, sums_ + count_, terms_.data,
                   [](double sum) { return static_cast<T>(-sum); });
    return spread(per_, terms_.data);
  }

  Per per_;
  std::int64_t count_ = 0;
  /// Two rows of scratch, with a value for each softmax.
  Tile<T> terms_;
  double* sums_;
};

}  // namespace kops::cpu
