#include "calls/logits.hpp"

#include <cmath>

namespace kops_test {
namespace {

/// Softmax in the arithmetic of `Real`. Returns the log of the denominator.
template <class Real>
double softmax(const std::vector<double>& logits, std::vector<double>& probabilities) {
  probabilities.assign(logits.size(), 0);
  double top = -kInfinity;
  for (const double logit : logits) {
    if (logit > top || std::isnan(logit)) top = logit;
  }
  if (top == -kInfinity) return top;

  Real sum = 0;
  for (std::size_t j = 0; j < logits.size(); ++j) {
    const Real weight = std::exp(static_cast<Real>(logits[j] - top));
    probabilities[j] = weight;
    sum += weight;
  }
  for (double& probability : probabilities) {
    probability = static_cast<Real>(probability) / sum;
  }
  return static_cast<Real>(top) + std::log(sum);
}

}  // namespace

Distribution normalize(const Logits& logits) {
  Distribution row;
  row.lse = softmax<double>(logits.exact, row.exact);
  row.plain_lse = softmax<float>(logits.plain, row.plain);
  if (row.lse == -kInfinity) return row;

  row.lse_magnitude = 1 + std::abs(row.lse);
  for (std::size_t j = 0; j < row.exact.size(); ++j) {
    row.lse_magnitude += row.exact[j] * logits.magnitude[j];
  }
  return row;
}

Element probability(const Logits& logits, const Distribution& row, std::size_t j, Type type) {
  if (logits.exact[j] == -kInfinity && !std::isnan(row.lse)) return {};
  // An error in a logit is a relative error in its probability.
  const double sensitivity = logits.magnitude[j] + row.lse_magnitude;
  return {row.exact[j], round_to(type, row.plain[j]),
          sensitivity * std::max(row.exact[j], smallest_normal(Type::f64)), row.exact[j]};
}

}  // namespace kops_test
