// A ring of slots in shared memory, filled by one producer thread and emptied by several warps.
// Each side counts the items that it has seen; item n lives in slot n % kStages.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/launch.cuh"
#include "cuda/ptx/sm90.cuh"

namespace kops::cuda {

/// The barriers of a ring. The slots are kept apart, since tiles need a far larger alignment.
template <int kStages>
class Ring {
 public:
  /// By one thread, before a block-wide barrier.
  __device__ void initialise(std::uint32_t consumer_warps, std::uint32_t producers = 1) {
    for (int stage = 0; stage < kStages; ++stage) {
      ::cuda::ptx::mbarrier_init(&full_[stage], producers);
      ::cuda::ptx::mbarrier_init(&empty_[stage], consumer_warps);
    }
  }

  __device__ static unsigned slot(unsigned item) { return item % kStages; }

  // The producer's side. A fresh barrier passes a wait for the phase before its first.

  __device__ void wait_until_free(unsigned item) {
    ptx::wait_for_phase(&empty_[slot(item)], lap(item) ^ 1);
  }

  /// For an item written with ordinary stores.
  __device__ void publish(unsigned item) { ::cuda::ptx::mbarrier_arrive(&full_[slot(item)]); }

  /// For an item that TMA will write: the barrier on which its `bytes` must be counted.
  __device__ std::uint64_t* expect(unsigned item, std::uint32_t bytes) {
    ::cuda::ptx::mbarrier_arrive_expect_tx(::cuda::ptx::sem_release, ::cuda::ptx::scope_cta,
                                           ::cuda::ptx::space_shared, &full_[slot(item)], bytes);
    return &full_[slot(item)];
  }

  // The consumers' side, for whole warps.

  __device__ void wait_until_full(unsigned item) {
    ptx::wait_for_phase(&full_[slot(item)], lap(item));
  }

  /// Every lane must be done with the slot.
  __device__ void release(unsigned item) { ptx::arrive_as_warp(&empty_[slot(item)]); }

 private:
  __device__ static std::uint32_t lap(unsigned item) { return item / kStages % 2; }

  std::uint64_t full_[kStages];
  std::uint64_t empty_[kStages];
};

}  // namespace kops::cuda
