// The entry of every block-sparse pass.
#pragma once

#include <type_traits>
#include <utility>

#include "cuda/attention/gather_backward.cuh"
#include "cuda/attention/gather_forward.cuh"
#include "cuda/ptx/early_start.cuh"

namespace kops::cuda::gather {

template <class T, Tiling kTiling>
using PassOf = std::conditional_t<
    kTiling.pass == Pass::forward, ForwardPass<T, kTiling>,
    std::conditional_t<kTiling.pass == Pass::query_gradients, QueryGradientPass<T, kTiling>,
                       KeyGradientPass<T, kTiling>>>;

template <class T, std::size_t kIndex>
__global__ void __launch_bounds__(kBlockThreads, kTilings[kIndex].resident_blocks)
    run_pass(const __grid_constant__ Arguments args) {
  constexpr Tiling kTiling = kTilings[kIndex];
  extern __shared__ __align__(1024) std::byte gather_tiles[];
  ptx::follow_previous_kernel();

  const BlockOrder::Place place = args.order[static_cast<int>(blockIdx.x)];
  if (place.matrix >= args.order.matrices) return;
  const int warp = warp_index();
  const Item<kTiling> item(args, place, warp);
  if (item.piece < 0) return;
  using Work = PassOf<T, kTiling>;
  auto& shared = *reinterpret_cast<typename Work::Shared*>(gather_tiles);
  if constexpr (requires { shared.items; }) {
    if (lane_index() == 0) shared.items[warp] = item;
    __syncwarp();
    Work(args, shared, shared.items[warp], warp).run();
  } else {
    Work(args, shared, item, warp).run();
  }
}

template <class T, Engine kEngine, std::size_t kIndex>
void launch_tiling(const Arguments& args, const Grid& grid, const Device& device) {
  if constexpr (kTilings[kIndex].engine == kEngine) {
    constexpr std::size_t kBytes = sizeof(typename PassOf<T, kTilings[kIndex]>::Shared);
    launch_with_shared<run_pass<T, kIndex>, kBytes>(grid, device, args);
  }
}

template <class T, Engine kEngine>
void launch_pass(std::size_t tiling, const Arguments& args, Grid grid, const Device& device) {
  with_index<kTilings.size()>(tiling, [&](auto index) {
    launch_tiling<T, kEngine, decltype(index)::value>(args, grid, device);
  });
}

}  // namespace kops::cuda::gather
