#pragma once

#include <bit>
#include <cstdint>

#include "core/portable.hpp"

namespace kops::cuda {

/// A positive int, prepared on the host so that a kernel divides by it in two instructions. A plain
/// division takes about 30, which shows in blocks that live for microseconds.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int value)
      : value_(value),
        shift_(31 + std::bit_width(static_cast<unsigned>(value - 1))),
        multiplier_(static_cast<std::uint32_t>(
            ceil_div<std::uint64_t>(std::uint64_t{1} << shift_, value))) {}

  [[nodiscard]] KOPS_HOST_DEVICE int value() const { return value_; }

  // Exact for any int that is not negative.

  KOPS_HOST_DEVICE friend int operator/(int dividend, const Divisor& divisor) {
    return static_cast<int>(static_cast<std::uint32_t>(dividend) *
                                std::uint64_t{divisor.multiplier_} >>
                            divisor.shift_);
  }

  KOPS_HOST_DEVICE friend int operator%(int dividend, const Divisor& divisor) {
    return dividend - dividend / divisor * divisor.value_;
  }

 private:
  int value_ = 1;
  unsigned shift_ = 31;
  std::uint32_t multiplier_ = std::uint32_t{1} << 31;
};

}  // namespace kops::cuda
