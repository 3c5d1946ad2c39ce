// The Hopper backward kernel's entry: it finds the block's work, then splits the warps into roles.
#pragma once

#include <utility>

#include "cuda/attention/sm90_backward_consumer.cuh"
#include "cuda/attention/sm90_backward_producer.cuh"
#include "cuda/ptx/early_start.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/ptx/tma.cuh"

namespace kops::cuda::sm90::backward {

// Together these fill the register file.
constexpr int kProducerRegisters = 24;
constexpr int kConsumerRegisters = 240;

template <class T, std::size_t kIndex>
__global__ void __launch_bounds__(kThreads, 1)
    differentiate(const __grid_constant__ Arguments args) {
  constexpr Tiling kTiling = kTilings[kIndex];
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<Shared<T, kTiling>*>(shared_bytes);
  const int warp = warp_index();

  if (threadIdx.x == kWarpSize) {
    ptx::prefetch_map(args.k_map);
    ptx::prefetch_map(args.v_map);
    ptx::prefetch_map(args.q_map);
    ptx::prefetch_map(args.dout_map);
    shared.initialise();
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
  }
  ptx::follow_previous_kernel();
  if (warp == 0) {
    const Work work = find_work<kTiling>(args);
    if (lane_index() == 0) shared.work = work;
  }
  __syncthreads();
  if (shared.work.sequence < 0) return;

  if (warp < kWarpgroupWarps) {
    ptx::shrink_registers<kProducerRegisters>();
    produce(shared, args, warp);
  } else {
    ptx::grow_registers<kConsumerRegisters>();
    Consumer<T, kTiling>(shared, args, warp - kWarpgroupWarps).run();
  }
}

template <class T, std::size_t kIndex>
void launch_tiling(const Arguments& args, Grid grid, const Device& device) {
  grid.threads = kThreads;
  launch_with_shared<differentiate<T, kIndex>, sizeof(Shared<T, kTilings[kIndex]>)>(grid, device,
                                                                                    args);
}

template <class T>
void launch_backward(std::size_t tiling, const Arguments& args, Grid grid, const Device& device) {
  with_index<kTilings.size()>(
      tiling, [&](auto index) { launch_tiling<T, decltype(index)::value>(args, grid, device); });
}

}  // namespace kops::cuda::sm90::backward
