// A ring that cp.async fills, with as many slots as the GPU's shared memory has room for. Unlike
// tile/ring.cuh it learns its size at run time, so each warp keeps a cursor and never divides.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "cuda/launch.cuh"
#include "cuda/ptx/barriers.cuh"

namespace kops::cuda::dsd {

struct SlotBarriers {
  std::uint64_t full, empty;

  /// Before a block-wide barrier.
  __device__ void initialise(std::uint32_t fillers, std::uint32_t reading_warps) {
    ::cuda::ptx::mbarrier_init(&full, fillers);
    ::cuda::ptx::mbarrier_init(&empty, reading_warps * ptx::kWarpArrivals);
  }
};

/// One warp's place in a ring. All its lanes make every call.
template <class Item>
class RingCursor {
 public:
  __device__ RingCursor(Item* items, SlotBarriers* barriers, int size)
      : items_(items), barriers_(barriers), size_(size) {}

  /// A fresh barrier passes a wait for the phase before its first.
  [[nodiscard]] __device__ Item& wait_until_free() const {
    ptx::wait_for_phase(&barriers_[slot_].empty, lap_ ^ 1);
    return items_[slot_];
  }

  /// An arrival from each lane, for its copies.
  __device__ void publish_copies() const { ptx::arrive_after_copies(&barriers_[slot_].full); }

  /// An arrival from the warp, for its ordinary stores.
  __device__ void publish_stores() const {
    __syncwarp();
    ptx::arrive_as_warp(&barriers_[slot_].full);
  }

  [[nodiscard]] __device__ const Item& wait_until_full() const {
    ptx::wait_for_phase(&barriers_[slot_].full, lap_);
    return items_[slot_];
  }

  __device__ void release() const {
    __syncwarp();
    ptx::arrive_as_warp(&barriers_[slot_].empty);
  }

  __device__ void advance() {
    const bool wraps = slot_ + 1 == size_;
    slot_ = wraps ? 0 : slot_ + 1;
    lap_ ^= wraps ? 1 : 0;
  }

 private:
  Item* items_;
  SlotBarriers* barriers_;
  int size_;
  int slot_ = 0;
  std::uint32_t lap_ = 0;
};

}  // namespace kops::cuda::dsd
