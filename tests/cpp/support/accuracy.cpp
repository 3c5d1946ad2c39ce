#include "support/accuracy.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace kops_test {
namespace {

constexpr double kEpsilons = 16;
constexpr double kF64Tolerance = 1e-12;

/// f16 results underflow gradually. The wider types may flush to zero, as fast exponentials do.
double underflow_of(Type type) {
  return smallest_normal(type) * (type == Type::f16 ? epsilon(type) : kEpsilons);
}

/// The box that holds all the `positions`, whose edges often point at the faulty tile.
std::string bounding_box(const Shape& positions, const Shape& shape) {
  std::string box;
  std::int64_t inner = count_of(shape);
  for (const std::int64_t extent : shape) {
    inner /= extent;
    std::int64_t low = extent;
    std::int64_t high = 0;
    for (const std::int64_t position : positions) {
      low = std::min(low, position / inner % extent);
      high = std::max(high, position / inner % extent);
    }
    box += text(box.empty() ? "" : ",", low, "..", high);
  }
  return "[" + box + "]";
}

}  // namespace

Expectation::Expectation(std::string name, Array output, std::vector<Element> elements,
                         double sum_epsilon)
    : name_(std::move(name)),
      output_(std::move(output)),
      elements_(std::move(elements)),
      sum_tolerance_(output_.type() == Type::f64 ? kF64Tolerance : kEpsilons * sum_epsilon),
      rounding_(epsilon(output_.type())),
      underflow_(underflow_of(output_.type())) {
  if (output_.type() == Type::f64) return;
  for (const Element& element : elements_) {
    const double error = std::abs(element.plain - element.exact) - underflow_;
    if (!std::isfinite(error) || element.magnitude == 0) continue;
    plain_error_ = std::max(plain_error_, error);
    plain_relative_error_ = std::max(plain_relative_error_, error / element.magnitude);
  }
}

void Expectation::adopt(const Expectation& other) {
  Array own = output_;
  *this = other;
  output_ = std::move(own);
}

double Expectation::bound(const Element& element) const {
  if (element.magnitude == 0) return 0;
  const double by_plain =
      plain_factor_ * std::min(plain_error_, plain_relative_error_ * element.magnitude);
  const double by_epsilon = sum_tolerance_ * element.magnitude + rounding_ * element.rounded;
  return std::max(by_plain, by_epsilon) + underflow_;
}

bool Expectation::untouched(std::int64_t offset) const {
  const Buffer& buffer = output_.buffer();
  return std::memcmp(buffer.before() + offset, buffer.after() + offset, size_of(output_.type())) ==
         0;
}

bool Expectation::accepts(const Element& element, std::int64_t offset) const {
  if (element.check == Element::kAnything) return true;
  if (element.check == Element::kUntouched) return untouched(offset);
  const double got = load(output_.type(), output_.buffer().after() + offset);
  if (element.check == Element::kAnyFinite) return std::isfinite(got);
  if (std::isnan(element.exact)) return std::isnan(got);
  if (std::isinf(got) || std::isinf(element.exact)) {
    return got == round_to(output_.type(), element.exact);
  }
  return std::abs(got - element.exact) <= bound(element);
}

std::string Expectation::wrong_elements() const {
  enum Verdict : std::uint8_t { kRight, kWrong, kNotWritten };
  std::vector<Verdict> verdicts(elements_.size());
  output_.for_each([&](std::int64_t position, std::int64_t offset) {
    if (accepts(elements_[position], offset)) return;
    verdicts[position] = untouched(offset) ? kNotWritten : kWrong;
  });
  Shape wrong;
  for (std::int64_t position = 0; position < std::ssize(verdicts); ++position) {
    if (verdicts[position] != kRight) wrong.push_back(position);
  }
  if (wrong.empty()) return "";

  const std::vector<double> got = output_.results();
  const auto nans = std::count_if(wrong.begin(), wrong.end(), [&](std::int64_t position) {
    return verdicts[position] == kWrong && std::isnan(got[position]);
  });
  std::string message =
      text("\n  ", name_, ": ", wrong.size(), " of ", elements_.size(), " wrong (",
           std::count(verdicts.begin(), verdicts.end(), kNotWritten), " not written, ", nans,
           " NaN) within ", bounding_box(wrong, output_.shape()));

  // The first three, the middle one and the last.
  for (std::size_t i = 0; i < wrong.size(); ++i) {
    if (i >= 3 && i != wrong.size() / 2 && i != wrong.size() - 1) continue;
    const Element& element = elements_[wrong[i]];
    message += text("\n    ", listed(unravel(wrong[i], output_.shape())), " got ", got[wrong[i]]);
    switch (element.check) {
      case Element::kCompare:
        message += text(" want ", element.exact, " +-", bound(element));
        break;
      case Element::kAnyFinite: message += " want a finite value"; break;
      case Element::kUntouched: message += " want it untouched"; break;
      case Element::kAnything: break;
    }
  }
  return message;
}

std::string Expectation::stray_write() const {
  // With the elements put back, the two images must be equal.
  const Buffer& buffer = output_.buffer();
  output_.for_each([&buffer, size = size_of(output_.type())](std::int64_t, std::int64_t offset) {
    std::memcpy(buffer.after() + offset, buffer.before() + offset, size);
  });
  const auto change = buffer.first_change();
  if (!change) return "";
  return text("\n  ", name_, ": a guard band or gap was written, first at byte ",
              *change - output_.origin(), " from the first element");
}

std::string Expectation::faults() const {
  output_.buffer().download();
  const std::string wrong = wrong_elements();
  return wrong + stray_write();
}

}  // namespace kops_test
