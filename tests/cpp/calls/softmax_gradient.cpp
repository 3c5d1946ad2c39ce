#include "calls/softmax_gradient.hpp"

#include <cmath>

namespace kops_test {

void set_gradients(const GradientOptions& options, const Shape& positions,
                   const std::vector<double>& dout, const std::vector<double>& out,
                   std::vector<Element>& elements) {
  double sum = 0;
  double magnitude = 0;
  float plain_sum = 0;
  for (const std::int64_t at : positions) {
    const double term = options.log ? dout[at] : out[at] * dout[at];
    sum += term;
    magnitude += std::abs(term);
    plain_sum += static_cast<float>(term);
  }
  for (const std::int64_t at : positions) {
    // dx = own - share * sum.
    const double own = options.scale * dout[at] * (options.log ? 1 : out[at]);
    const double share = options.scale * (options.log ? std::exp(out[at]) : out[at]);
    // The error of an exponential grows with its argument.
    const double sensitivity = options.log && share != 0 ? 1 + std::abs(out[at]) : 1;
    const double exact = own - share * sum;
    elements[at] = {exact, round_to(options.type, own - share * plain_sum),
                    std::abs(own) + std::abs(share) * sensitivity * magnitude, std::abs(exact)};
  }
}

}  // namespace kops_test
