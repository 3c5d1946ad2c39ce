// Ampere's tensor-core and asynchronous-copy instructions, which every later GPU has too.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace kops::cuda::ptx {

/// Starts copying 16 bytes to shared memory. Unless `real`, it writes zeros and reads nothing.
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool real) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(shared))), "l"(global),
                 "r"(real ? 16 : 0)
               : "memory");
}

/// The same for data that is read only once, and should be the first to leave L2.
__device__ __forceinline__ void copy_async_once(void* shared, const void* global, bool real) {
  asm volatile(
      "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;\n"
      "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, policy; }"
      :
      : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(shared))), "l"(global),
        "r"(real ? 16 : 0)
      : "memory");
}

/// Starts copying one word to shared memory.
__device__ __forceinline__ void copy_async(int* shared, const int* global) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
               :
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(shared))), "l"(global)
               : "memory");
}

__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits until only this thread's newest `kPending` committed groups may still run.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Loads four 8 x 8 matrices of 16-bit values. Lane l names row l % 8 of matrix l / 8.
template <bool kTransposed>
__device__ __forceinline__ void load_matrices(std::uint32_t (&pairs)[4], const void* row) {
  const auto address = static_cast<std::uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (kTransposed) {  // NOLINT(bugprone-branch-clone): it does not compare asm text
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  }
}

/// d[16, 8] += a[16, 16] b[16, 8], where `d` is four consecutive values of an Accumulator.
template <class T>
__device__ __forceinline__ void mma(float* d, const std::uint32_t (&a)[4], std::uint32_t b_low,
                                    std::uint32_t b_high) {
#define KOPS_MMA(type)                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (std::is_same_v<T, __half>) {  // NOLINT(bugprone-branch-clone)
    KOPS_MMA("f16");
  } else {
    KOPS_MMA("bf16");
  }
#undef KOPS_MMA
}

}  // namespace kops::cuda::ptx
