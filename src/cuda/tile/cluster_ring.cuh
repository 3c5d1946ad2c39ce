// A ring of slots that the blocks of a cluster fill together, by multicast. A slot is free once
// the consumers of every block have released it. Items are counted as in Ring.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/ptx/tma.cuh"

namespace kops::cuda {

template <int kStages>
class ClusterRing {
 public:
  /// By one thread, before a cluster-wide barrier. `consumer_warps` counts the whole cluster's.
  __device__ void initialise(std::uint32_t consumer_warps, std::uint32_t producers) {
    for (int stage = 0; stage < kStages; ++stage) {
      ::cuda::ptx::mbarrier_init(&full_[stage], producers);
      ::cuda::ptx::mbarrier_init(&empty_[stage], consumer_warps);
    }
  }

  /// Waits until the item's slot is free. Returns the barrier on which this producer's `bytes`
  /// must be counted, whichever block loads them.
  __device__ std::uint64_t* claim(unsigned item, std::uint32_t bytes) {
    wait_until_free(item);
    std::uint64_t* barrier = &full_[item % kStages];
    ::cuda::ptx::mbarrier_arrive_expect_tx(::cuda::ptx::sem_release, ::cuda::ptx::scope_cta,
                                           ::cuda::ptx::space_shared, barrier, bytes);
    return barrier;
  }

  /// A producer's last act: a block must outlive the releases that other blocks send it.
  __device__ void drain(unsigned items) {
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      wait_until_free(items + stage);
    }
  }

  // The consumers' side, for whole warps.

  __device__ void wait_until_full(unsigned item) {
    ptx::wait_for_phase(&full_[item % kStages], item / kStages % 2);
  }

  /// `blocks` is the cluster's size. Zero releases nothing, which spares the caller a branch.
  __device__ void release(unsigned item, int blocks) {
    ptx::arrive_in_blocks(&empty_[item % kStages], blocks);
  }

 private:
  /// A fresh barrier passes a wait for the phase before its first.
  __device__ void wait_until_free(unsigned item) {
    ptx::wait_for_phase(&empty_[item % kStages], item / kStages % 2 ^ 1);
  }

  std::uint64_t full_[kStages];
  std::uint64_t empty_[kStages];
};

}  // namespace kops::cuda
