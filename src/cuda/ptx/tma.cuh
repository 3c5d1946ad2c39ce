// TMA copies of boxes of four-axis tensors, and the barriers of a cluster that shares them.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "cuda/ptx/sm90.cuh"

namespace kops::cuda::ptx {

/// True in one lane of a whole warp, the same one every time. Unlike a test of the lane's number,
/// it lets the compiler keep that lane's work on the uniform registers.
__device__ __forceinline__ bool is_elected() {
  std::uint32_t elected = 0;
  asm volatile("{ .reg .pred leader; elect.sync _|leader, 0xffffffff; selp.b32 %0, 1, 0, leader; }"
               : "=r"(elected));
  return elected != 0;
}

/// Starts loading the box at `corner`, innermost axis first, and counts its bytes on `barrier`.
__device__ __forceinline__ void load_box(void* shared, const CUtensorMap& map, int4 corner,
                                         std::uint64_t* barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z),
        "r"(corner.w), "r"(shared_address(barrier))
      : "memory");
}

/// The same, to the same place and barrier in each block of the cluster whose bit is set.
__device__ __forceinline__ void multicast_box(void* shared, const CUtensorMap& map, int4 corner,
                                              std::uint64_t* barrier, std::uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4, %5}], [%6], %7;"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z),
        "r"(corner.w), "r"(shared_address(barrier)), "h"(blocks)
      : "memory");
}

/// Asks L2 for a box.
__device__ __forceinline__ void prefetch_box(const CUtensorMap& map, int4 corner) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];"
               :
               : "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w));
}

/// A whole warp starts storing a box that its lanes have just written.
__device__ __forceinline__ void store_box_as_warp(const CUtensorMap& map, int4 corner,
                                                  const void* shared) {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncwarp();
  asm volatile(
      "{ .reg .pred leader; elect.sync _|leader, 0xffffffff;\n"
      "@leader cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
      " [%0, {%1, %2, %3, %4}], [%5];\n"
      "cp.async.bulk.commit_group; }"
      :
      : "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w),
        "r"(shared_address(shared))
      : "memory");
}

/// Waits until only the warp's newest `kPending` stores may still read shared memory.
template <int kPending>
__device__ __forceinline__ void wait_for_box_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
  __syncwarp();
}

/// Lane l arrives on the copy of `barrier` in block l of the cluster, for l below `blocks`.
__device__ __forceinline__ void arrive_in_blocks(std::uint64_t* barrier, int blocks) {
  asm volatile(
      "{ .reg .pred wanted; .reg .b32 remote; setp.lt.u32 wanted, %1, %2;\n"
      "selp.b32 remote, %1, 0, wanted; mapa.shared::cluster.u32 remote, %0, remote;\n"
      "@wanted mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
      :
      : "r"(shared_address(barrier)), "r"(threadIdx.x % 32), "r"(blocks)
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

}  // namespace kops::cuda::ptx
