// From an entry of a layout back to its line, for kernels that deal out work by entries.
#pragma once

#include <cstdint>

#include "cuda/launch.cuh"

namespace kops::cuda {

/// Which of the `count` lines that begin at `starts` holds `entry`; one of them must. The whole
/// warp must call it, and each round of loads narrows the search 32-fold.
__device__ __forceinline__ int find_line(const std::int32_t* starts, int count, int entry) {
  constexpr int kLaneBits = 5;
  const auto lane = static_cast<int>(threadIdx.x % kWarpSize);
  const int top_bit = 31 - __clz((count - 1) | 1);
  int line = 0;
  for (int shift = top_bit / kLaneBits * kLaneBits; shift >= 0; shift -= kLaneBits) {
    const int probe = line + (lane << shift);
    const bool reached = probe < count && __ldg(starts + probe) <= entry;
    line += (__popc(__ballot_sync(kAllLanes, reached)) - 1) << shift;
  }
  return line;
}

}  // namespace kops::cuda
