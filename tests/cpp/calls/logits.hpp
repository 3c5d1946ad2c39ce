// The reference softmax of one row, which attention shares.
#pragma once

#include <vector>

#include "support/accuracy.hpp"

namespace kops_test {

struct Logits {
  /// In f64, and as the plain computation has them.
  std::vector<double> exact, plain;
  /// The sum of the magnitudes of each logit's terms.
  std::vector<double> magnitude;

  void add(double exact_value, double plain_value, double terms) {
    exact.push_back(exact_value);
    plain.push_back(plain_value);
    magnitude.push_back(exact_value == -kInfinity ? 0 : terms);
  }

  void add_hidden() { add(-kInfinity, -kInfinity, 0); }

  void clear() {
    exact.clear();
    plain.clear();
    magnitude.clear();
  }
};

struct Distribution {
  /// The probabilities in f64, and by f32 arithmetic.
  std::vector<double> exact, plain;
  /// The log of the denominator, likewise.
  double lse = 0, plain_lse = 0;
  /// What the error of `lse` is proportional to: its terms, weighted by their influence.
  double lse_magnitude = 0;
};

/// A row of nothing but -inf gives zeros. One NaN makes everything NaN.
Distribution normalize(const Logits& logits);

/// What entry `j` of the row must be, as a result of `type`.
Element probability(const Logits& logits, const Distribution& row, std::size_t j, Type type);

}  // namespace kops_test
