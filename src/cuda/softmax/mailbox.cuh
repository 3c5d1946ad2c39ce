#pragma once

#include <cstdint>
#include <cstring>

#include "cuda/ptx/barriers.cuh"
#include "cuda/ptx/registers.cuh"

namespace kops::cuda::softmax {

/// One round of messages between the blocks of a cluster, counted by an mbarrier in each. Unlike
/// stores and a cluster barrier, it needs no fence over global memory. On other GPUs than Hopper it
/// is empty.
class Mailbox {
 public:
  __device__ explicit Mailbox(void* barrier) : barrier_(static_cast<std::uint64_t*>(barrier)) {}

#if __CUDA_ARCH__ >= 900
  /// Every thread of the cluster calls this and both waits, once each.
  __device__ __forceinline__ void open(int expected_bytes) const {
    if (threadIdx.x == 0) {
      asm volatile(
          "mbarrier.init.shared::cta.b64 [%0], 1;\n"
          "fence.mbarrier_init.release.cluster;" ::"r"(ptx::shared_address(barrier_))
          : "memory");
    }
    __syncwarp();  // racecheck takes the initialisation for a store by the whole warp
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                   :
                   : "r"(ptx::shared_address(barrier_)), "r"(expected_bytes)
                   : "memory");
    }
    __cluster_barrier_arrive_relaxed();
  }

  __device__ __forceinline__ void wait_until_all_open() const { __cluster_barrier_wait(); }

  /// Writes to block `peer`'s copy of `target`.
  template <class Message>
  __device__ __forceinline__ void send(unsigned peer, Message* target, Message message) const {
    std::uint32_t words[sizeof(Message) / 4];
    std::memcpy(words, &message, sizeof(words));
#pragma unroll
    for (unsigned i = 0; i < sizeof(Message) / 4; ++i) {
      asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
                   :
                   : "r"(address_in(peer, target) + 4 * i), "r"(words[i]),
                     "r"(address_in(peer, barrier_))
                   : "memory");
    }
  }

  __device__ __forceinline__ void wait_until_full() const {
    __syncwarp();
    ptx::wait_for_phase(barrier_, 0);
  }
#else
  __device__ void open(int /*expected_bytes*/) const {}
  __device__ void wait_until_all_open() const {}
  template <class Message>
  __device__ void send(unsigned /*peer*/, Message* /*target*/, Message /*message*/) const {}
  __device__ void wait_until_full() const {}
#endif

 private:
  __device__ __forceinline__ static std::uint32_t address_in(unsigned peer, const void* shared) {
    std::uint32_t address = 0;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(ptx::shared_address(shared)), "r"(peer));
    return address;
  }

  [[maybe_unused]] std::uint64_t* barrier_;
};

}  // namespace kops::cuda::softmax
