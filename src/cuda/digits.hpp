#pragma once

#include <cstdint>

#include "core/portable.hpp"

namespace kops::cuda {

/// Splits the lowest digit off a number, which turns an item's index into coordinates one by one.
KOPS_HOST_DEVICE std::int64_t take_digit(std::int64_t& number, std::int64_t base) {
  const std::int64_t digit = number % base;
  number /= base;
  return digit;
}

}  // namespace kops::cuda
