#pragma once

#include <kops/kops.h>

#include <cstring>

#include "core/tensor.hpp"

namespace kops::ops {

// Codes that DLPack gained after 0.6, which kops also builds against.
constexpr std::uint8_t kBoolCode = 6;
constexpr std::uint8_t kE4m3fnCode = 10;
constexpr std::uint8_t kE5m2Code = 12;

/// As an integer, since a newer DLPack may send a value outside our enum.
inline std::int32_t device_type_of(const DLDevice& device) {
  std::int32_t type = 0;
  std::memcpy(&type, &device.device_type, sizeof(type));
  return type;
}

/// Pinned memory counts as the CPU's.
inline bool is_on_host(const DLDevice& device) {
  return device_type_of(device) == kDLCPU || device_type_of(device) == kDLCUDAHost;
}

/// Checks a DLTensor's type, shape, strides and offset, and normalises them. Afterwards its element
/// count and every byte offset into it fit an int64_t with room to spare.
Tensor read_tensor(const char* name, const DLTensor& given);

/// Refuses a tensor that has elements and no data.
void expect_memory(const Tensor& tensor);

}  // namespace kops::ops
