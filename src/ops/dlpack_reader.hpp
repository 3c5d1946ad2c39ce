#pragma once

#include <kops/kops.h>

#include "core/tensor.hpp"

namespace kops::ops {

// Codes that DLPack gained after 0.6, which kops also builds against.
constexpr std::uint8_t kBoolCode = 6;
constexpr std::uint8_t kE4m3fnCode = 10;
constexpr std::uint8_t kE5m2Code = 12;

/// Checks a DLTensor's type, shape and strides, and normalises them. Afterwards its element count
/// and every byte offset into it fit an int64_t with room to spare.
Tensor read_tensor(const char* name, const DLTensor& given);

}  // namespace kops::ops
