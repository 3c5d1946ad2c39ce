// The self-test's own arithmetic: plain loops in f64, which share no code with a kernel.
#pragma once

#include <cstdint>
#include <vector>

namespace kops::info {

/// Large enough for a whole tile of the fast kernels, and a valid head size and block size.
constexpr std::int64_t kSide = 128;

/// kSide rows of kSide values; or of one value each, for an lse.
using Matrix = std::vector<double>;

/// Whole numbers from -2 to 2, which every type holds exactly.
Matrix random_matrix(unsigned seed);

Matrix product(const Matrix& a, const Matrix& b, double scale = 1);
Matrix transposed(const Matrix& x);
Matrix weighted_sum(double x_weight, const Matrix& x, double y_weight, const Matrix& y);
Matrix log_sum_exp(const Matrix& x);
Matrix softmax(const Matrix& x);
Matrix softmax_gradient(const Matrix& dout, const Matrix& out);

}  // namespace kops::info
