// The Hopper attention kernel's entry: it sets up the rings, then splits the warps into roles.
#pragma once

#include <utility>

#include "cuda/attention/sm90_consumer.cuh"
#include "cuda/attention/sm90_producer.cuh"
#include "cuda/ptx/early_start.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/ptx/tma.cuh"

namespace kops::cuda::sm90 {

template <class T, std::size_t kIndex>
__global__ void __launch_bounds__(kTilings[kIndex].threads(), 1)
    attend(const __grid_constant__ Arguments args) {
  constexpr Tiling kTiling = kTilings[kIndex];
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<Shared<T, kTiling>*>(shared_bytes);

  if (threadIdx.x == 0) {
    ptx::prefetch_map(args.q_map);
    ptx::prefetch_map(args.k_map);
    ptx::prefetch_map(args.v_map);
    shared.initialise();
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
  }
  __syncthreads();
  ptx::follow_previous_kernel();

  const int warp = warp_index();
  if (warp < kWarpgroupWarps) {
    ptx::shrink_registers<kTiling.producer_registers()>();
    produce(shared, args, warp);
  } else {
    ptx::grow_registers<kTiling.consumer_registers()>();
    Consumer<T, kTiling>(shared, args, warp - kWarpgroupWarps).run();
  }
}

template <class T, std::size_t kIndex>
void launch_tiling(const Arguments& args, Grid grid, const Device& device) {
  grid.threads = kTilings[kIndex].threads();
  launch_with_shared<attend<T, kIndex>, sizeof(Shared<T, kTilings[kIndex]>)>(grid, device, args);
}

template <class T>
void launch_attention(std::size_t tiling, const Arguments& args, Grid grid, const Device& device) {
  with_index<kTilings.size()>(
      tiling, [&](auto index) { launch_tiling<T, decltype(index)::value>(args, grid, device); });
}

}  // namespace kops::cuda::sm90
