// Turns a fuzzer's bytes into decisions. Zero bytes, and running out of them, give the plainest
// answer, so that a short input is a valid call and each mutation changes one thing about it.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <span>
#include <string>

namespace kops_fuzz {

class Choices {
 public:
  explicit Choices(std::span<const std::uint8_t> bytes) : bytes_(bytes) {}

  [[nodiscard]] bool exhausted() const { return bytes_.empty(); }

  std::uint8_t byte() {
    if (exhausted()) return 0;
    const std::uint8_t first = bytes_.front();
    bytes_ = bytes_.subspan(1);
    return first;
  }

  bool one_in(int odds) { return byte() >= 256 - 256 / odds; }
  bool coin() { return one_in(2); }

  /// From 0 to `high`, both included.
  std::int64_t up_to(std::int64_t high) {
    std::uint64_t value = 0;
    for (std::int64_t rest = high; rest > 0; rest >>= 8) {
      value = value << 8 | byte();
    }
    return static_cast<std::int64_t>(value % (static_cast<std::uint64_t>(high) + 1));
  }

  template <class Range>
  auto pick(const Range& options) {
    return std::data(options)[up_to(std::ssize(options) - 1)];
  }

  template <class Value>
  Value pick(std::initializer_list<Value> options) {
    return options.begin()[up_to(std::ssize(options) - 1)];
  }

  /// Positive, and at or beside a power of two, where products and sums overflow.
  std::int64_t huge() {
    const std::int64_t power = std::int64_t{4} << up_to(60);
    return power + pick({0, -1, 1});
  }

  std::int64_t any_integer() {
    using Limits = std::numeric_limits<std::int64_t>;
    switch (up_to(4)) {
      case 0: return static_cast<std::int8_t>(byte());
      case 1: return huge();
      case 2: return -huge();
      case 3: return pick({Limits::max(), Limits::min(), Limits::min() + 1});
      default: return up_to(Limits::max());
    }
  }

  double any_real() {
    using Limits = std::numeric_limits<double>;
    if (one_in(8)) return std::bit_cast<double>(any_integer());
    return pick({1.0, 0.0, -0.0, 0.125, -3.0, 1e30, 1e300, 1e-300, Limits::denorm_min(),
                 Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()});
  }

  std::string text(std::int64_t longest) {
    std::string letters(up_to(longest), '\0');
    for (char& letter : letters) {
      letter = static_cast<char>(byte());
    }
    return letters;
  }

 private:
  std::span<const std::uint8_t> bytes_;
};

}  // namespace kops_fuzz
