// Hints to L2.
#pragma once

#include <cstdint>

namespace kops::cuda::ptx {

__device__ __forceinline__ void prefetch_to_l2(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/// Stores 16 bytes that should be the first to leave L2.
__device__ __forceinline__ void store_streaming(void* global, const uint4& vector) {
  asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(global), "r"(vector.x), "r"(vector.y), "r"(vector.z), "r"(vector.w)
               : "memory");
}

/// Which lines L2 gives up first.
struct CachePolicy {
  std::uint64_t bits = 0;

  __device__ explicit CachePolicy(bool read_once) {
    if (read_once) {  // NOLINT(bugprone-branch-clone): it does not compare asm text
      asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(bits));
    } else {
      asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(bits));
    }
  }
};

}  // namespace kops::cuda::ptx
