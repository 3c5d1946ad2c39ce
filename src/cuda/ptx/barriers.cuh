// A block's named barriers and mbarriers.
#pragma once

#include <cstdint>

#include "cuda/ptx/registers.cuh"

namespace kops::cuda::ptx {

// Named barriers: `threads` counts those that wait and those that only arrive. Id 0 is taken.

__device__ __forceinline__ void barrier_wait(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

__device__ __forceinline__ void barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Waits for an mbarrier's phase. All active lanes must wait for the same one: Hopper's loop is
/// marked uniform, without which the compiler moves all later addressing off the uniform registers.
/// Earlier GPUs have to poll, with whole warps.
__device__ __forceinline__ void wait_for_phase(std::uint64_t* barrier, std::uint32_t parity) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "{ .reg .pred done;\n"
      "retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra.uni retry; }" ::"r"(shared_address(barrier)),
      "r"(parity)
      : "memory");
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

// racecheck does not see that a lane which arrives after a __syncwarp() speaks for the others. In a
// build for that tool, every lane arrives for itself.
#if KOPS_RACECHECK
constexpr std::uint32_t kWarpArrivals = 32;
#else
constexpr std::uint32_t kWarpArrivals = 1;
#endif

/// A whole warp makes kWarpArrivals arrivals, by a predicate and not by a divergent branch.
__device__ __forceinline__ void arrive_as_warp(std::uint64_t* barrier) {
  if constexpr (kWarpArrivals == 1) {
    asm volatile(
        "{ .reg .pred leader; setp.eq.u32 leader, %1, 0;\n"
        "@leader mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(shared_address(barrier)),
        "r"(threadIdx.x % 32)
        : "memory");
  } else {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier))
                 : "memory");
  }
}

/// Makes one of the barrier's arrivals, once all of this thread's copies so far have landed.
__device__ __forceinline__ void arrive_after_copies(std::uint64_t* barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier))
               : "memory");
}

}  // namespace kops::cuda::ptx
