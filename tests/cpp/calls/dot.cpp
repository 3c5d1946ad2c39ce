#include "calls/dot.hpp"

#include <cmath>

namespace kops_test {

DotProduct dot(const double* left, const double* right, std::int64_t size) {
  double exact = 0;
  double magnitude = 0;
  float plain = 0;
#pragma omp simd reduction(+ : exact, magnitude, plain)
  for (std::int64_t d = 0; d < size; ++d) {
    const double product = left[d] * right[d];
    exact += product;
    magnitude += std::abs(product);
    plain += static_cast<float>(product);
  }
  return {exact, plain, magnitude};
}

}  // namespace kops_test
