// The Hopper matmul kernel's entry: it sets up the rings, then splits the warps into roles.
#pragma once

#include <utility>

#include "cuda/matmul/sm90_consumer.cuh"
#include "cuda/matmul/sm90_producer.cuh"
#include "cuda/ptx/cluster.cuh"
#include "cuda/ptx/early_start.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/ptx/tma.cuh"

namespace kops::cuda::gemm {

template <InputKind kKind, std::size_t kIndex>
__global__ void __launch_bounds__(block_threads(kTilings[kIndex]), 1)
    multiply_tiles(const __grid_constant__ Arguments args) {
  constexpr Tiling kTiling = kTilings[kIndex];
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<Shared<kTiling>*>(shared_bytes);
  const int warp = warp_index();

  if (warp < kProducers) {
    if (ptx::is_elected()) {
      ptx::prefetch_map(warp == 0 ? args.a.map : args.b.map);
      Producer<kKind, kTiling>(args, warp == 0).prefetch();
    }
  } else if (warp == kProducers && ptx::is_elected()) {
    if (args.out_is_mapped) ptx::prefetch_map(args.out_map);
    shared.ring.initialise(kTiling.tile_warps() * args.schedule.cluster, kProducers);
    shared.vectors_ring.initialise(kTiling.tile_warps(), kWarpSize);
    ptx::publish_barriers();
  }
  __syncthreads();
  if (args.schedule.cluster > 1) ptx::meet_cluster();
  ptx::follow_previous_kernel();

  constexpr bool kTradesRegisters = kTiling.consumers() > 1;
  if (warp < kWarpgroupWarps) {
    if constexpr (kTradesRegisters) ptx::shrink_registers<40>();
    if (warp < kProducers) {
      if (ptx::is_elected()) Producer<kKind, kTiling>(args, warp == 0).run(shared);
    } else if (warp == kProducers && args.terms.any) {
      fetch_vectors(shared, args);
    }
  } else {
    if constexpr (kTradesRegisters) ptx::grow_registers<232>();
    Consumer<kKind, kTiling>(shared, args, warp - kWarpgroupWarps).run();
  }
}

template <InputKind kKind, std::size_t kIndex>
void launch_tiling(const Arguments& args, const Device& device) {
  constexpr Tiling kTiling = kTilings[kIndex];
  if constexpr (kTiling.serves(kKind)) {
    const Grid grid{.blocks = args.schedule.clusters * args.schedule.cluster,
                    .threads = block_threads(kTiling),
                    .cluster = args.schedule.cluster,
                    .early_start = true};
    launch_with_shared<multiply_tiles<kKind, kIndex>, sizeof(Shared<kTiling>)>(grid, device, args);
  }
}

template <InputKind kKind>
void launch_product(std::size_t tiling, const Arguments& args, const Device& device) {
  with_index<kTilings.size()>(
      tiling, [&](auto index) { launch_tiling<kKind, decltype(index)::value>(args, device); });
}

}  // namespace kops::cuda::gemm
