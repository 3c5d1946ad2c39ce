// Read-only GPU memory that outlives a call: Device::share() and Device::retain().
#pragma once

#include <cuda_runtime_api.h>

#include "core/device.hpp"

namespace kops::cuda {

/// To the current GPU, on a stream of its own, so that it disturbs no capture. Waits for the copy.
Constants upload_constants(const Device& device, std::span<const std::int32_t> words);

/// For a stream under capture, and a result of upload_constants().
void retain_for_graph(cudaStream_t stream, const Constants& constants);

}  // namespace kops::cuda
