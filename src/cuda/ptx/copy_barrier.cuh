// cp.async that reports to an mbarrier, for any GPU from Ampere on.
#pragma once

#include <cstdint>

#include "cuda/ptx/sm90.cuh"

namespace kops::cuda::ptx {

/// Which lines L2 gives up first.
class CachePolicy {
 public:
  __device__ explicit CachePolicy(bool read_once) {
    if (read_once) {  // NOLINT(bugprone-branch-clone): it does not compare asm text
      asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(bits_));
    } else {
      asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(bits_));
    }
  }

  /// Starts copying 16 bytes to shared memory. Unless `real`, it writes zeros and reads nothing.
  ///
  /// `shared` must not be a thread's own offset plus a uniform base. For Hopper, ptxas 13.0 folds
  /// such a sum into an illegal instruction, which disassembles with `desc[UR1]`.
  __device__ __forceinline__ void copy_async(std::uint32_t shared, const void* global,
                                             bool real) const {
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;"
                 :
                 : "r"(shared), "l"(global), "r"(real ? 16 : 0), "l"(bits_)
                 : "memory");
  }

 private:
  std::uint64_t bits_ = 0;
};

/// Starts copying 16 bytes to shared memory, by a predicate and not by a branch.
__device__ __forceinline__ void copy_async_if(bool wanted, std::uint32_t shared,
                                              const void* global) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %2, 0;\n"
      "@wanted cp.async.cg.shared.global [%0], [%1], 16; }"
      :
      : "r"(shared), "l"(global), "r"(int{wanted})
      : "memory");
}

/// Makes one of the barrier's arrivals, once all of this thread's copies so far have landed.
__device__ __forceinline__ void arrive_after_copies(std::uint64_t* barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier))
               : "memory");
}

/// wait_for_phase(), which before Hopper has to poll.
__device__ __forceinline__ void await_phase(std::uint64_t* barrier, std::uint32_t parity) {
#if __CUDA_ARCH__ >= 900
  wait_for_phase(barrier, parity);
#else
  asm volatile(
      "{ .reg .pred done;\n"
      "retry: mbarrier.test_wait.parity.shared.b64 done, [%0], %1;\n"
      "@!done nanosleep.u32 20;\n"
      "@!done bra retry; }" ::"r"(shared_address(barrier)),
      "r"(parity)
      : "memory");
  __syncwarp();
#endif
}

}  // namespace kops::cuda::ptx
