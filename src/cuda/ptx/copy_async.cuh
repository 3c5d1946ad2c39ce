// cp.async: copies from global to shared memory that run in the background, from Ampere on.
// Where `shared` is a number, it comes from shared_address().
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/ptx/cache.cuh"
#include "cuda/ptx/registers.cuh"

namespace kops::cuda::ptx {

/// Starts copying `kBytes`: 4, 8, or a multiple of 16.
template <int kBytes>
__device__ __forceinline__ void copy_async(std::uint32_t shared, const std::byte* global) {
  if constexpr (kBytes < 16) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                 :
                 : "r"(shared), "l"(global), "n"(kBytes)
                 : "memory");
  } else {
#pragma unroll
    for (int offset = 0; offset < kBytes; offset += 16) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                   :
                   : "r"(shared + offset), "l"(global + offset)
                   : "memory");
    }
  }
}

/// Starts copying one word.
__device__ __forceinline__ void copy_async(int* shared, const int* global) {
  copy_async<sizeof(int)>(shared_address(shared), reinterpret_cast<const std::byte*>(global));
}

/// Starts copying the first `bytes` of 16, and makes the rest zeros.
__device__ __forceinline__ void copy_async_prefix(std::uint32_t shared, const void* global,
                                                  int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared), "l"(global), "r"(bytes)
               : "memory");
}

/// Starts copying 16 bytes. Unless `real`, it writes zeros and reads nothing.
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool real) {
  copy_async_prefix(shared_address(shared), global, real ? 16 : 0);
}

/// The same for data that is read only once, and should be the first to leave L2.
__device__ __forceinline__ void copy_async_once(void* shared, const void* global, bool real) {
  asm volatile(
      "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;\n"
      "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, policy; }"
      :
      : "r"(shared_address(shared)), "l"(global), "r"(real ? 16 : 0)
      : "memory");
}

/// The same under any policy.
///
/// `shared` must not be a thread's own offset plus a uniform base. For Hopper, ptxas 13.0 folds
/// such a sum into an illegal instruction, which disassembles with `desc[UR1]`.
__device__ __forceinline__ void copy_async_under(CachePolicy policy, std::uint32_t shared,
                                                 const void* global, bool real) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;"
               :
               : "r"(shared), "l"(global), "r"(real ? 16 : 0), "l"(policy.bits)
               : "memory");
}

/// Starts copying 4 or 8 bytes. Unless `real`, it writes zeros and reads nothing.
template <class Word>
__device__ __forceinline__ void copy_async_word(Word* shared, const Word* global, bool real) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
               :
               : "r"(shared_address(shared)), "l"(global), "n"(sizeof(Word)),
                 "r"(real ? int{sizeof(Word)} : 0)
               : "memory");
}

/// Starts copying 16 bytes, by a predicate and not by a branch.
__device__ __forceinline__ void copy_async_if(bool wanted, std::uint32_t shared,
                                              const void* global) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %2, 0;\n"
      "@wanted cp.async.cg.shared.global [%0], [%1], 16; }"
      :
      : "r"(shared), "l"(global), "r"(int{wanted})
      : "memory");
}

/// copy_async_prefix(), likewise.
__device__ __forceinline__ void copy_async_prefix_if(bool wanted, void* shared, const void* global,
                                                     int bytes) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %3, 0;\n"
      "@wanted cp.async.cg.shared.global [%0], [%1], 16, %2; }"
      :
      : "r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(int{wanted})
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

/// Committed or not.
__device__ __forceinline__ void wait_for_all_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

}  // namespace kops::cuda::ptx
