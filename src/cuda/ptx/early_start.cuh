// The two halves of Grid::early_start, by which a kernel overlaps the one before it on Hopper. On
// older GPUs they do nothing.
#pragma once

namespace kops::cuda::ptx {

__device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ __forceinline__ void follow_previous_kernel() {
  wait_for_previous_kernel();
  let_next_kernel_start();
}

}  // namespace kops::cuda::ptx
