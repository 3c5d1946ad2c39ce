// A ring of slots in shared memory on Hopper, filled by producer threads and emptied by warps. Each
// side counts the items that it has seen; item n lives in slot n % kStages.
//
// The blocks of a cluster may fill their rings together, by multicast. A slot is then free once
// the consumers of every block have released it.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/ptx/barriers.cuh"
#include "cuda/ptx/cluster.cuh"

namespace kops::cuda {

/// The barriers of a ring. The slots are kept apart, since tiles need a far larger alignment.
template <int kStages>
class Ring {
 public:
  /// By one thread, before a barrier of all that use the ring. In a cluster, `consumer_warps`
  /// counts those of every block.
  __device__ void initialise(std::uint32_t consumer_warps, std::uint32_t producers = 1) {
    for (int stage = 0; stage < kStages; ++stage) {
      ::cuda::ptx::mbarrier_init(&full_[stage], producers);
      ::cuda::ptx::mbarrier_init(&empty_[stage], consumer_warps * ptx::kWarpArrivals);
    }
  }

  __device__ static unsigned slot(unsigned item) { return item % kStages; }

  // The producer's side. A fresh barrier passes a wait for the phase before its first.

  __device__ void wait_until_free(unsigned item) {
    ptx::wait_for_phase(&empty_[slot(item)], lap(item) ^ 1);
  }

  /// For an item written with ordinary stores.
  __device__ void publish(unsigned item) { ::cuda::ptx::mbarrier_arrive(&full_[slot(item)]); }

  /// For an item that TMA will write. Waits until its slot is free, and returns the barrier on
  /// which this producer's `bytes` must be counted, whichever block loads them.
  __device__ std::uint64_t* claim(unsigned item, std::uint32_t bytes) {
    wait_until_free(item);
    ::cuda::ptx::mbarrier_arrive_expect_tx(::cuda::ptx::sem_release, ::cuda::ptx::scope_cta,
                                           ::cuda::ptx::space_shared, &full_[slot(item)], bytes);
    return &full_[slot(item)];
  }

  /// A producer's last act in a cluster: a block must outlive the releases that others send it.
  __device__ void drain(unsigned items) {
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      wait_until_free(items + stage);
    }
  }

  // The consumers' side, for whole warps.

  __device__ void wait_until_full(unsigned item) {
    ptx::wait_for_phase(&full_[slot(item)], lap(item));
  }

  /// Every lane must be done with the slot.
  __device__ void release(unsigned item) { ptx::arrive_as_warp(&empty_[slot(item)]); }

  /// The same for a warp of which one lane runs.
  __device__ void release_by_lane(unsigned item) {
    ::cuda::ptx::mbarrier_arrive(&empty_[slot(item)], std::uint32_t{ptx::kWarpArrivals});
  }

  /// The same in each of a cluster's `blocks`. Zero releases nothing, which spares a branch.
  __device__ void release_in_cluster(unsigned item, int blocks) {
    ptx::arrive_in_blocks(&empty_[slot(item)], blocks);
  }

 private:
  __device__ static std::uint32_t lap(unsigned item) { return item / kStages % 2; }

  std::uint64_t full_[kStages];
  std::uint64_t empty_[kStages];
};

}  // namespace kops::cuda
