#pragma once

#include <cstdint>

namespace kops_test {

struct DotProduct {
  double exact = 0, plain = 0, magnitude = 0;
};

DotProduct dot(const double* left, const double* right, std::int64_t size);

}  // namespace kops_test
