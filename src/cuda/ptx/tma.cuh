// TMA copies of boxes of tensors, on Hopper. A corner has four axes, or three where it says so.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "cuda/ptx/cache.cuh"
#include "cuda/ptx/registers.cuh"

namespace kops::cuda::ptx {

/// True in one lane of a whole warp, the same one every time. Unlike a test of the lane's number,
/// it lets the compiler keep that lane's work on the uniform registers.
__device__ __forceinline__ bool is_elected() {
  std::uint32_t elected = 0;
  asm volatile("{ .reg .pred leader; elect.sync _|leader, 0xffffffff; selp.b32 %0, 1, 0, leader; }"
               : "=r"(elected));
  return elected != 0;
}

/// Asks for the map itself, ahead of its first use.
__device__ __forceinline__ void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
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

/// load_box() for three axes and under a policy. `shared` comes from shared_address().
__device__ __forceinline__ void load_box_under(CachePolicy policy, std::uint32_t shared,
                                               const CUtensorMap& map, int3 corner,
                                               std::uint64_t* barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;"
      :
      : "r"(shared), "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z),
        "r"(shared_address(barrier)), "l"(policy.bits)
      : "memory");
}

/// Asks L2 for a box.
__device__ __forceinline__ void prefetch_box(const CUtensorMap& map, int4 corner) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];"
               :
               : "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w));
}

/// The same for three axes.
__device__ __forceinline__ void prefetch_box(const CUtensorMap& map, int3 corner) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];"
               :
               : "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z)
               : "memory");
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

}  // namespace kops::cuda::ptx
