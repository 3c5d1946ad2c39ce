// The CUDA back end's door. It includes no CUDA header, so that ops/ builds without the toolkit.
#pragma once

#include <memory>

#include "core/device.hpp"

namespace kops::cuda {

/// For calls whose tensors are all managed memory, which names no GPU.
constexpr int kCurrentDevice = -1;

/// Makes GPU `index` current until the result is destroyed. `operation` labels the profiler range.
std::unique_ptr<Device> open_device(int index, void* stream, const char* operation);

}  // namespace kops::cuda
