#pragma once

#include <cstddef>
#include <cstdint>

#include "core/device.hpp"

namespace kops::cpu {

/// Device::compare() for host memory.
Difference compare(DType dtype, const std::byte* values, const std::byte* reference,
                   std::int64_t count);

}  // namespace kops::cpu
