// The accuracy rule. An element passes when its error against f64 is within either bound:
//
//  1. Twice (for gradients, three times) the largest error of the plain unfused computation in the
//     same types. So that outliers cannot excuse small elements, this must hold for the absolute
//     error and also for the error relative to the sum of the terms' magnitudes.
//  2. Where that computation happens to be almost exact: 16 epsilons of the accumulator times that
//     sum, plus the rounding to the result's type. For f64, 1e-12 of the sum.
#pragma once

#include <string>
#include <vector>

#include "support/array.hpp"

namespace kops_test {

/// What the reference knows about one element of an output.
struct Element {
  enum Check : std::uint8_t { kCompare, kAnyFinite, kUntouched, kAnything };

  double exact = 0;
  /// The result of the plain computation.
  double plain = 0;
  /// The sum of the terms' magnitudes. Zero asks for the exact value.
  double magnitude = 0;
  /// The magnitude of what may be rounded to the result's type.
  double rounded = 0;
  Check check = kCompare;
};

/// An output and what it must hold.
class Expectation {
 public:
  /// `elements` are in row-major order. Sums have the precision of f32 unless `sum_epsilon` is set.
  Expectation(std::string name, Array output, std::vector<Element> elements,
              double sum_epsilon = epsilon(Type::f32));

  [[nodiscard]] const Array& output() const { return output_; }
  void treat_as_gradient() { plain_factor_ = 3; }
  /// Expects what `other` does, in this output.
  void adopt(const Expectation& other);

  /// Downloads the output, and describes its wrong elements and any write beside them.
  /// Empty when all is well.
  [[nodiscard]] std::string faults() const;

 private:
  [[nodiscard]] double bound(const Element& element) const;
  [[nodiscard]] bool accepts(const Element& element, std::int64_t offset) const;
  [[nodiscard]] bool untouched(std::int64_t offset) const;
  [[nodiscard]] std::string wrong_elements() const;
  [[nodiscard]] std::string stray_write() const;

  std::string name_;
  Array output_;
  std::vector<Element> elements_;
  /// The second bound, per unit of Element::magnitude and of Element::rounded.
  double sum_tolerance_, rounding_;
  /// Differences this small come from underflow.
  double underflow_;
  double plain_factor_ = 2;
  double plain_error_ = 0;
  double plain_relative_error_ = 0;
};

}  // namespace kops_test
