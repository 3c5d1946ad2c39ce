// Seeded values that are the same with every compiler and any number of threads.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace kops_test {

class Random {
 public:
  /// Each pair of arguments gives an independent sequence.
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0) : state_(mix(mix(seed) + stream)) {}

  std::uint64_t bits() { return mix(++state_); }

  /// Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % (high - low + 1));
  }

  bool one_in(int odds) { return bits() % odds == 0; }

  double uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
  }

  /// Mostly bell-shaped with a deviation of 1, but one value in 64 is six times as large.
  double with_outliers() {
    const double bell = uniform(-1, 1) + uniform(-1, 1) + uniform(-1, 1);
    return one_in(64) ? 6 * bell : bell;
  }

  template <class Range>
  auto pick(const Range& choices) {
    return std::data(choices)[bits() % std::size(choices)];
  }

  template <class Value>
  Value pick(std::initializer_list<Value> choices) {
    return choices.begin()[bits() % choices.size()];
  }

 private:
  static std::uint64_t mix(std::uint64_t x) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    x = (x + 1) * kGoldenRatio;
    x = (x ^ x >> 32) * kGoldenRatio;
    x = (x ^ x >> 29) * kGoldenRatio;
    return x ^ x >> 32;
  }

  std::uint64_t state_;
};

}  // namespace kops_test
