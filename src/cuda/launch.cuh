// Checked kernel launches.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <type_traits>

#include "cuda/launch.hpp"
#include "cuda/shared_memory.hpp"

namespace kops::cuda {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr std::int64_t kMaxBlocks = 0x7fffffff;

/// For a kernel that strides over its work: enough blocks to fill the GPU many times over.
inline std::int64_t striding_blocks(std::int64_t wanted, const Device& device) {
  return std::min<std::int64_t>(wanted, std::int64_t{256} * device.info().processors);
}

/// Raises a kernel's limit once for each context. The limit belongs to the kernel and not to a
/// launch, so `value` must never vary, or threads would race.
template <auto kKernel, cudaFuncAttribute kAttribute>
void raise_limit(int value) {
  static std::atomic<std::uint64_t> raised_in{~std::uint64_t{0}};
  const std::uint64_t context = current_context_id();
  if (raised_in.load(std::memory_order_acquire) == context) return;
  check(cudaFuncSetAttribute(kKernel, kAttribute, value), "configuring a kernel");
  raised_in.store(context, std::memory_order_release);
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), const Grid& grid, const Device& device,
            const std::type_identity_t<Parameters>&... arguments) {
  const std::array<const void*, sizeof...(Parameters)> pointers{
      static_cast<const void*>(&arguments)...};
  launch_untyped(reinterpret_cast<const void*>(kernel), grid, device, pointers.data());
}

/// For a kernel that always takes `kSharedBytes` of dynamic shared memory.
template <auto kKernel, std::size_t kSharedBytes, class... Arguments>
void launch_with_shared(Grid grid, const Device& device, const Arguments&... arguments) {
  static_assert(kSharedBytes <= kHopperSharedBytes);
  grid.shared_bytes = kSharedBytes;
  raise_limit<kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize>(kSharedBytes);
  launch(kKernel, grid, device, arguments...);
}

/// This thread's first item and its step, in a one-dimensional grid-stride loop.
__device__ inline std::int64_t grid_thread() {
  return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ inline std::int64_t grid_threads() {
  return std::int64_t{gridDim.x} * blockDim.x;
}

}  // namespace kops::cuda
