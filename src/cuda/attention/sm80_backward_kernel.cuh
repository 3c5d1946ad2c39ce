// The mma.sync backward kernel's entry: it finds the block's tile of keys.
#pragma once

#include <utility>

#include "cuda/attention/sm80_backward_block.cuh"
#include "cuda/attention/tile_finder.cuh"

namespace kops::cuda::sm80_backward {

/// Blocks that take turns wait for those of lower tiles, which must therefore have started. CUDA
/// promises no order, so they number themselves.
__device__ __forceinline__ int claim_tile(int* claimed, int& shared_slot) {
  if (claimed == nullptr) return static_cast<int>(blockIdx.x);
  if (threadIdx.x == 0) shared_slot = atomicAdd(claimed, 1);
  __syncthreads();
  const int index = shared_slot;
  __syncthreads();
  return index;
}

// By index, since nvcc cannot launch a kernel whose template argument is a struct.
template <class T, std::size_t kIndex>
__global__ void __launch_bounds__(kTilings[kIndex].threads(), 1)
    differentiate_keys(const __grid_constant__ Arguments args) {
  constexpr Tiling kTiling = kTilings[kIndex];
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  const AttentionProblem& forward = args.problem.forward;

  // The first key tiles come first, since under a causal mask the most queries see them.
  TileFinder<kTiling.keys> finder(forward.keys, static_cast<int>(forward.batch),
                                  static_cast<int>(forward.kv_heads), args.heads_together);
  const auto [sequence, place] =
      finder.find(claim_tile(args.claimed, *reinterpret_cast<int*>(shared_bytes)));
  if (sequence < 0) return;
  auto& shared = *reinterpret_cast<Shared<T, kTiling>*>(shared_bytes);
  KeyBlock<T, kTiling>(shared, args, sequence, place.head, place.rank).run();
}

template <class T, std::size_t kIndex>
void launch_variant(const Arguments& args, const Device& device) {
  constexpr auto kKernel = differentiate_keys<T, kIndex>;
  constexpr Tiling kTiling = kTilings[kIndex];
  const AttentionProblem& forward = args.problem.forward;
  const Grid grid{.blocks = max_tiles(forward.keys, forward.batch, forward.kv_heads, kTiling.keys),
                  .threads = dim3(kTiling.threads()),
                  .shared_bytes = static_cast<std::size_t>(Shared<T, kTiling>::bytes(args.stages))};
  raise_limit<kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize>(device.info().shared_bytes);
  launch(kKernel, grid, device, args);
}

template <class T, std::size_t... kIndices>
constexpr auto launchers(std::index_sequence<kIndices...> /*tilings*/) {
  return std::array{launch_variant<T, kIndices>...};
}

template <class T>
void launch_backward(std::size_t tiling, const Arguments& args, const Device& device) {
  launchers<T>(std::make_index_sequence<kTilings.size()>{})[tiling](args, device);
}

}  // namespace kops::cuda::sm80_backward
