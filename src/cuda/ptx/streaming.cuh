#pragma once

#include <vector_types.h>

namespace kops::cuda::ptx {

/// Stores 16 bytes that should be the first to leave L2.
__device__ __forceinline__ void store_streaming(void* global, const uint4& vector) {
  asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(global), "r"(vector.x), "r"(vector.y), "r"(vector.z), "r"(vector.w)
               : "memory");
}

}  // namespace kops::cuda::ptx
