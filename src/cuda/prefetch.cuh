// Reading ahead under Grid::early_start. All writes pass through L2, so a kernel may bring its
// inputs there before it waits for the previous one, whose last blocks leave memory partly idle.
#pragma once

#include "core/device.hpp"

namespace kops::cuda {

/// How many of a grid's first blocks should prefetch. Later ones would only pay for it.
inline unsigned prefetching_blocks(int block_threads, const Device& device) {
  constexpr int kThreadsPerProcessor = 512;
  if (!device.is_hopper()) return 0;
  return device.info().processors * kThreadsPerProcessor / block_threads;
}

__device__ __forceinline__ void prefetch_to_l2(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

}  // namespace kops::cuda
