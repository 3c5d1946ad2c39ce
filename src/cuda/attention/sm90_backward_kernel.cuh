// The Hopper backward kernel's entry: it finds the block's work, then splits the warps into roles.
#pragma once

#include <utility>

#include "cuda/attention/sm90_backward_consumer.cuh"
#include "cuda/attention/sm90_backward_producer.cuh"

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
  const int warp = ptx::uniform(static_cast<int>(threadIdx.x) / kWarpSize);

  if (threadIdx.x == kWarpSize) {
    ptx::prefetch(args.k_map);
    ptx::prefetch(args.v_map);
    ptx::prefetch(args.q_map);
    ptx::prefetch(args.dout_map);
    shared.initialise();
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
  }
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  if (warp == 0) {
    const Work work = find_work<kTiling>(args);
    if (lane_index() == 0) shared.work = work;
  }
  __syncthreads();
  if (shared.work.sequence < 0) return;

  constexpr int kProducerWarps = ptx::kWarpgroupSize / kWarpSize;
  if (warp < kProducerWarps) {
    ptx::shrink_registers<kProducerRegisters>();
    produce(shared, args, warp);
  } else {
    ptx::grow_registers<kConsumerRegisters>();
    Consumer<T, kTiling>(shared, args, warp - kProducerWarps).run();
  }
}

template <class T, std::size_t kIndex>
void launch_variant(const Arguments& args, Grid grid, const Device& device) {
  grid.threads = kThreads;
  launch_with_shared<differentiate<T, kIndex>, sizeof(Shared<T, kTilings[kIndex]>)>(grid, device,
                                                                                    args);
}

template <class T, std::size_t... kIndices>
constexpr auto launchers(std::index_sequence<kIndices...> /*tilings*/) {
  return std::array{launch_variant<T, kIndices>...};
}

template <class T>
void launch_backward(std::size_t tiling, const Arguments& args, Grid grid, const Device& device) {
  launchers<T>(std::make_index_sequence<kTilings.size()>{})[tiling](args, grid, device);
}

}  // namespace kops::cuda::sm90::backward
