// Barriers among the blocks of a cluster, on Hopper.
#pragma once

#include <cstdint>

#include "cuda/ptx/barriers.cuh"
#include "cuda/ptx/registers.cuh"

namespace kops::cuda::ptx {

/// Lane l makes the warp's arrivals on the copy of `barrier` in block l of the cluster, for l below
/// `blocks`.
__device__ __forceinline__ void arrive_in_blocks(std::uint64_t* barrier, int blocks) {
  asm volatile(
      "{ .reg .pred wanted; .reg .b32 remote; setp.lt.u32 wanted, %1, %2;\n"
      "selp.b32 remote, %1, 0, wanted; mapa.shared::cluster.u32 remote, %0, remote;\n"
      "@wanted mbarrier.arrive.shared::cluster.b64 _, [remote], %3; }"
      :
      : "r"(shared_address(barrier)), "r"(threadIdx.x % 32), "r"(blocks), "n"(kWarpArrivals)
      : "memory");
}

/// Makes the mbarriers that this thread has initialised visible to TMA and to the cluster.
__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// Waits for every thread of the cluster. It orders nothing but published barriers.
__device__ __forceinline__ void meet_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                   : "memory");
}

// The halves of a barrier among the cluster's running warps. The fence covers shared memory alone:
// the ordinary one also waits for global memory.

__device__ __forceinline__ void offer_shared_memory() {
  __syncwarp();
#if CUDART_VERSION >= 12080
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
#else
  asm volatile("fence.acq_rel.cluster;" ::: "memory");
#endif
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

__device__ __forceinline__ void wait_for_cluster() {
  __syncwarp();
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

}  // namespace kops::cuda::ptx
