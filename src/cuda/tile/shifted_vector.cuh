#pragma once

#include <cstdint>

namespace kops::cuda {

/// The 16 bytes that start `shift` bytes into `low` and run on into `high`, for a shift under 16.
__device__ __forceinline__ uint4 shifted_vector(uint4 low, uint4 high, unsigned shift) {
  // Registers cannot be indexed, so the words move in two conditional steps.
  std::uint32_t words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) {
    words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
  }
#pragma unroll
  for (int i = 0; i < 5; ++i) {
    words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
  }
  const auto word = [&](int i) { return __funnelshift_r(words[i], words[i + 1], shift * 8); };
  return {word(0), word(1), word(2), word(3)};
}

}  // namespace kops::cuda
