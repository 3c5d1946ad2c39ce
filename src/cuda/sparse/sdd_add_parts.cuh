// The kernel that finishes a cut sum. It adds the parts in a fixed order and rounds once.
#pragma once

#include "cuda/ptx/early_start.cuh"
#include "cuda/sparse/sdd_parts.cuh"

namespace kops::cuda::sdd {

/// A block takes one step of a tile, with a warp for each member.
template <class T>
__global__ void __launch_bounds__(Group::kMaxMembers* kWarpSize)
    add_step(const __grid_constant__ Arguments args, unsigned parts) {
  __shared__ Staging<T> staging[Group::kMaxMembers];
  const auto tile_steps = static_cast<int>(gridDim.y);
  const auto step = static_cast<int>(blockIdx.y);
  const int member = warp_index();
  Piece piece = find_piece(args);
  if (step >= piece.step_count) return;
  piece.first_step += step;
  const unsigned slots = slots_of(args.grouping.masks[piece.first_step], member);
  if (slots == 0) return;
  Writer<T, 1> writer(args, piece, member);
  ptx::follow_previous_kernel();

  float sums[kStepValues];
#pragma unroll
  for (int i = 0; i < kStepValues; ++i) {
    sums[i] = 0;
  }
#pragma unroll 2
  for (unsigned part = 0; part < parts; ++part) {
    const float4* source = find_part(args, part, tile_steps, step, member);
#pragma unroll
    for (int i = 0; i < kPartVectors; ++i) {
      const float4 vector = source[i * kWarpSize];
      sums[4 * i] += vector.x;
      sums[4 * i + 1] += vector.y;
      sums[4 * i + 2] += vector.z;
      sums[4 * i + 3] += vector.w;
    }
  }
  writer.write(0, staging[member], slots, sums);
}

inline auto adder_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return add_step<__half>;
    case DType::bf16: return add_step<__nv_bfloat16>;
    default: return add_step<float>;
  }
}

/// Writes the result from the parts that a launch over `products` has left.
inline void add_parts(const Arguments& args, const Tiling& tiling, const Grid& products,
                      const Device& device) {
  const Grid grid{.blocks = products.blocks,
                  .threads = args.grouping.height * kWarpSize,
                  .early_start = products.early_start,
                  .block_rows = tiling.steps()};
  launch(adder_of(args.out.array.dtype), grid, device, args,
         static_cast<unsigned>(products.block_rows));
}

}  // namespace kops::cuda::sdd
