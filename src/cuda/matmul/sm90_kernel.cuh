// The Hopper matmul kernel's entry: it sets up the rings, then splits the warps into roles.
#pragma once

#include <utility>

#include "cuda/matmul/sm90_consumer.cuh"
#include "cuda/matmul/sm90_producer.cuh"

namespace kops::cuda::gemm {

// By index, since nvcc cannot launch a kernel whose template argument is a struct.
template <Family kFamily, std::size_t kIndex>
__global__ void __launch_bounds__(block_threads(kTilings[kIndex]), 1)
    multiply_tiles(const __grid_constant__ Arguments args) {
  constexpr Tiling kTiling = kTilings[kIndex];
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<Shared<kTiling>*>(shared_bytes);
  const int warp = ptx::uniform(static_cast<int>(threadIdx.x) / kWarpSize);

  if (warp < kProducers) {
    if (ptx::is_elected()) {
      ptx::prefetch(warp == 0 ? args.a.map : args.b.map);
      Producer<kFamily, kTiling>(args, warp == 0).prefetch();
    }
  } else if (warp == kProducers && ptx::is_elected()) {
    if (args.out_is_mapped) ptx::prefetch(args.out_map);
    shared.ring.initialise(kTiling.tile_warps() * args.schedule.cluster, kProducers);
    shared.vectors_ring.initialise(kTiling.tile_warps(), kWarpSize);
    ptx::publish_barriers();
  }
  __syncthreads();
  if (args.schedule.cluster > 1) ptx::meet_cluster();
  ptx::follow_previous_kernel();

  constexpr bool kTradesRegisters = kTiling.consumers() > 1;
  if (warp < kGroupWarps) {
    if constexpr (kTradesRegisters) ptx::shrink_registers<40>();
    if (warp < kProducers) {
      if (ptx::is_elected()) Producer<kFamily, kTiling>(args, warp == 0).run(shared);
    } else if (warp == kProducers && args.terms.any) {
      fetch_vectors(shared, args);
    }
  } else {
    if constexpr (kTradesRegisters) ptx::grow_registers<232>();
    Consumer<kFamily, kTiling>(shared, args, warp - kGroupWarps).run();
  }
}

template <Family kFamily, std::size_t kIndex>
void launch_tiling(const Arguments& args, const Device& device) {
  constexpr Tiling kTiling = kTilings[kIndex];
  if constexpr (kTiling.serves(kFamily)) {
    const Grid grid{.blocks = args.schedule.clusters * args.schedule.cluster,
                    .threads = block_threads(kTiling),
                    .cluster = args.schedule.cluster,
                    .early_start = true};
    launch_with_shared<multiply_tiles<kFamily, kIndex>, sizeof(Shared<kTiling>)>(grid, device,
                                                                                 args);
  }
}

template <Family kFamily, std::size_t... kIndices>
constexpr auto launchers(std::index_sequence<kIndices...> /*tilings*/) {
  return std::array{launch_tiling<kFamily, kIndices>...};
}

template <Family kFamily>
void launch_product(std::size_t tiling, const Arguments& args, const Device& device) {
  launchers<kFamily>(std::make_index_sequence<kTilings.size()>{})[tiling](args, device);
}

}  // namespace kops::cuda::gemm
