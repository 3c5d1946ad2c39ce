#include "info/matrix.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace kops::info {
namespace {

constexpr std::int64_t kCount = kSide * kSide;

}  // namespace

Matrix random_matrix(unsigned seed) {
  std::mt19937 random(seed);
  Matrix x(kCount);
  std::ranges::generate(x, [&] { return static_cast<double>(random() % 5) - 2; });
  return x;
}

Matrix product(const Matrix& a, const Matrix& b, double scale) {
  Matrix out(kCount);
  for (std::int64_t i = 0; i < kSide; ++i) {
    for (std::int64_t k = 0; k < kSide; ++k) {
      const double factor = scale * a[i * kSide + k];
      for (std::int64_t j = 0; j < kSide; ++j) {
        out[i * kSide + j] += factor * b[k * kSide + j];
      }
    }
  }
  return out;
}

Matrix transposed(const Matrix& x) {
  Matrix out(kCount);
  for (std::int64_t i = 0; i < kCount; ++i) {
    out[i] = x[i % kSide * kSide + i / kSide];
  }
  return out;
}

Matrix weighted_sum(double x_weight, const Matrix& x, double y_weight, const Matrix& y) {
  Matrix out(x.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    out[i] = x_weight * x[i] + y_weight * y[i];
  }
  return out;
}

Matrix log_sum_exp(const Matrix& x) {
  Matrix sums(kSide);
  for (std::int64_t i = 0; i < kCount; ++i) {
    sums[i / kSide] += std::exp(x[i]);
  }
  for (double& sum : sums) {
    sum = std::log(sum);
  }
  return sums;
}

Matrix softmax(const Matrix& x) {
  const Matrix lse = log_sum_exp(x);
  Matrix out(kCount);
  for (std::int64_t i = 0; i < kCount; ++i) {
    out[i] = std::exp(x[i] - lse[i / kSide]);
  }
  return out;
}

Matrix softmax_gradient(const Matrix& dout, const Matrix& out) {
  Matrix sums(kSide), dx(kCount);
  for (std::int64_t i = 0; i < kCount; ++i) {
    sums[i / kSide] += out[i] * dout[i];
  }
  for (std::int64_t i = 0; i < kCount; ++i) {
    dx[i] = out[i] * (dout[i] - sums[i / kSide]);
  }
  return dx;
}

}  // namespace kops::info
