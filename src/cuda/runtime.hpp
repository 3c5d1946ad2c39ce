// Small services over the CUDA runtime. The driver is reached through it, and never linked.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "core/device.hpp"

namespace kops::cuda {

/// Throws DEVICE, or NO_MEMORY, naming `action`.
void check(cudaError_t result, const char* action);
/// Likewise, naming the bytes that were wanted.
void check_allocation(cudaError_t result, std::size_t size);

/// A driver function as CUDA 12.0 declared it.
void* find_driver_function(const char* name);

template <class Function>
Function driver_function(const char* name) {
  return reinterpret_cast<Function>(find_driver_function(name));
}

/// Unique for the life of the process.
std::uint64_t current_context_id();

inline cudaStream_t stream_of(const Device& device) {
  return static_cast<cudaStream_t>(device.stream());
}

struct Capture {
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
};

/// Throws DEVICE if the stream's capture has failed.
Capture active_capture(cudaStream_t stream);

/// Has `release(object)` called once the graph and all its copies are gone, or if this throws.
/// It may not call CUDA.
void tie_to_graph(cudaGraph_t graph, void* object, cudaHostFn_t release);

/// While it lives, this thread may allocate and set things up although a graph is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace kops::cuda
