// Hopper instructions that cuda::ptx lacks, in the toolkits that kops supports.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace kops::cuda::ptx {

constexpr int kWarpgroupSize = 128;

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Lane 0's value. The compiler then knows it to be uniform, and keeps it off the vector registers.
template <class T>
__device__ __forceinline__ T uniform(T value) {
  return __shfl_sync(0xffffffff, value, 0);
}

/// The value, made opaque at this point. What is computed from it cannot be hoisted out of a loop,
/// where it would hold registers that the loop needs.
__device__ __forceinline__ int anchored(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Named barriers: `threads` counts those that wait and those that only arrive. Id 0 is taken.

__device__ __forceinline__ void barrier_wait(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

__device__ __forceinline__ void barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Waits for an mbarrier's phase. All active lanes must wait for the same one: the loop is marked
/// uniform, without which the compiler moves all later addressing off the uniform registers.
__device__ __forceinline__ void wait_for_phase(std::uint64_t* barrier, std::uint32_t parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      "retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra.uni retry; }" ::"r"(shared_address(barrier)),
      "r"(parity)
      : "memory");
}

/// One arrival on an mbarrier for the whole warp, by a predicate and not by a divergent branch.
__device__ __forceinline__ void arrive_as_warp(std::uint64_t* barrier) {
  asm volatile(
      "{ .reg .pred leader; setp.eq.u32 leader, %1, 0;\n"
      "@leader mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(shared_address(barrier)),
      "r"(threadIdx.x % 32)
      : "memory");
}

// A whole warpgroup changes its registers for each thread.

template <int kRegisters>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// The two halves of Grid::early_start.

__device__ __forceinline__ void wait_for_previous_kernel() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

__device__ __forceinline__ void let_next_kernel_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}

/// Both, in code that older GPUs run too.
__device__ __forceinline__ void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  wait_for_previous_kernel();
  let_next_kernel_start();
#endif
}

__device__ __forceinline__ void prefetch(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Stores four 8 x 8 matrices of 16-bit values. Lane l names row l % 8 of matrix l / 8.
__device__ __forceinline__ void store_matrices(void* row, const std::uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(shared_address(row)), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]),
                 "r"(pairs[3])
               : "memory");
}

}  // namespace kops::cuda::ptx
