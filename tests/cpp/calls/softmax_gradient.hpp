// The reference gradient of one row's softmax, dense or sparse.
#pragma once

#include <vector>

#include "support/accuracy.hpp"

namespace kops_test {

struct GradientOptions {
  Type type = Type::f32;
  double scale = 1;
  bool log = false;
};

/// Sets the elements of one row, whose kept entries lie at `positions`.
void set_gradients(const GradientOptions& options, const Shape& positions,
                   const std::vector<double>& dout, const std::vector<double>& out,
                   std::vector<Element>& elements);

/// Gives `out` the forward pass's results, and `dout` random values.
void fill_backward_inputs(const Array& dout, const Array& out, const std::vector<Element>& results,
                          std::uint64_t seed);

}  // namespace kops_test
