// What a thread keeps in its registers, and what the compiler may do with it.
#pragma once

#include <cstdint>
#include <type_traits>

namespace kops::cuda::ptx {

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Lane 0's value. The compiler then knows it to be uniform, and keeps it off the vector registers.
template <class T>
__device__ __forceinline__ T uniform(T value) {
  return __shfl_sync(0xffffffff, value, 0);
}

/// The value, made opaque at this point. What is computed from it cannot be hoisted out of a loop,
/// where it would hold registers that the loop needs.
__device__ __forceinline__ int anchored(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Keeps the compiler from moving a use of the sums across a wgmma fence or wait.
template <class Sum, int kCount>
__device__ __forceinline__ void pin(Sum (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (std::is_same_v<Sum, int>) {  // NOLINT(bugprone-branch-clone)
      asm volatile("" : "+r"(sums[i])::"memory");
    } else {
      asm volatile("" : "+f"(sums[i])::"memory");
    }
  }
}

// On Hopper, a whole warpgroup changes its registers for each thread.

template <int kRegisters>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace kops::cuda::ptx
