// The kernel that the fast softmax and its backward pass share.
//
// Tiling (tiling.hpp): a team copies its piece of a tile to shared memory, sums it up, merges the
// totals, and writes the results. `resident` does so in one launch: a tile takes a few lanes, a
// block, or on Hopper a cluster of up to 16 blocks, and is read once. `two_pass` takes any length:
// one launch leaves each piece's totals in the workspace, a small one merges them, and a third
// reads the pieces again, last first, to find some still in L2.
//
// Limits: f16, bf16 and f32, aligned to their type; a result with a contiguous axis; a scale other
// than zero. Inputs may have any strides, and move as vectors where they are aligned as the result.
#pragma once

#include "cuda/softmax/share.cuh"
#include "cuda/softmax/totals.cuh"

namespace kops::cuda::softmax {

struct Options {
  float scale;
  bool log, masked;
  /// Forward only.
  bool biased = false, f32_bias = false;
  /// Whether scores differ from x at all.
  bool scored = false;
};

enum class Pass : std::uint8_t { only, first, second };

/// `Maths<T, kStrips>` is made from a share and the options, and has:
/// - kResult, the result's operand, and Total, what has to be known of a row;
/// - prefetch() and fetch(), which start bringing the inputs to L2 and to shared memory;
/// - add(totals, slot), which counts a pack in;
/// - write(totals), which stores the results.
///
/// In `workspace`, the first pass leaves the totals of pieces, and the second finds those of tiles.
template <template <class, bool> class Maths, class T, bool kStrips>
__global__ void __launch_bounds__(kMaxThreads, full_blocks(kStrips))
    softmax_tiles(Options options, Pass pass, unsigned prefetchers, std::byte* workspace,
                  const __grid_constant__ Plan plan) {
  using Total = typename Maths<T, kStrips>::Total;
  constexpr int kRows = Share<T, kStrips>::kRows;
  const int across = kStrips ? plan.tiling.across : 1;
  const int pieces = plan.pieces.value();
  const int tile_totals = kRows * across;

  const bool clustered = pass == Pass::only && pieces > 1;
  const Mailbox mailbox(shared_memory());
  if (clustered) mailbox.open(pieces * tile_totals * sizeof(Total));

  const auto block =
      static_cast<int>(pass == Pass::second ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  const auto tile = static_cast<int>(block / plan.pieces * blockDim.y + threadIdx.y);
  const int piece = block % plan.pieces;
  const Share<T, kStrips> share(plan, Maths<T, kStrips>::kResult, tile, piece);
  const Maths<T, kStrips> maths{share, options};

  if (blockIdx.x < prefetchers) maths.prefetch();
  ptx::follow_previous_kernel();
  maths.fetch();
  ptx::commit_copies();

  Totals<Total, kRows> totals;
  if (pass == Pass::second) {
    const Total* merged = reinterpret_cast<Total*>(workspace) + std::int64_t{tile} * tile_totals;
    totals = totals.collect(merged, across, threadIdx.x & (across - 1), across);
    ptx::wait_for_copies<0>();
  } else {
    ptx::wait_for_copies<0>();
    share.for_each([&](int slot) { maths.add(totals, slot); });
    auto* scratch = reinterpret_cast<Total*>(shared_memory() + kVectorBytes);
    totals.merge_team(scratch, across);
    if (clustered) {
      const int warps = blockDim.x > kWarpSize ? blockDim.x / kWarpSize : 0;
      totals.merge_cluster(mailbox, scratch + warps * tile_totals, pieces, piece, across);
    }
    if (pass == Pass::first) {
      Total* parts =
          reinterpret_cast<Total*>(workspace) + std::int64_t{tile} * pieces * tile_totals;
      if (threadIdx.x < across) totals.save(parts, pieces, piece, across);
      return;
    }
  }
  maths.write(totals);
}

constexpr int kMergeThreads = 128;

/// Between the two passes: a block merges the pieces of a tile.
template <class Total, int kRows>
__global__ void __launch_bounds__(kMergeThreads)
    merge_pieces(const Total* parts, Total* merged, int pieces, int across) {
  const std::int64_t first = std::int64_t{blockIdx.x} * kRows * across;
  ptx::follow_previous_kernel();
  auto totals = Totals<Total, kRows>::collect(parts + first * pieces, pieces * across, threadIdx.x,
                                              kMergeThreads);
  totals.merge_team(reinterpret_cast<Total*>(shared_memory()), across);
  if (threadIdx.x < across) totals.save(merged + first, 1, 0, across);
}

template <template <class, bool> class Maths, class T, bool kStrips>
void launch_passes(const Tensors& tensors, const Options& options, const Tiling& tiling,
                   std::byte* workspace, const Device& device) {
  constexpr auto kKernel = softmax_tiles<Maths, T, kStrips>;
  constexpr std::size_t kDefaultSharedLimit = 48 * 1024;
  const Plan plan(tensors, tiling);
  const unsigned prefetchers = prefetching_blocks(tiling.threads(), device);
  const Grid grid{.blocks = tiling.blocks(tensors),
                  .threads = dim3(tiling.lanes, tiling.teams),
                  .shared_bytes = static_cast<std::size_t>(tiling.claimed_bytes(tensors, device)),
                  .cluster = tiling.two_passes ? 1 : tiling.pieces,
                  .early_start = true};
  if (grid.shared_bytes > kDefaultSharedLimit) {
    raise_limit<kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize>(device.info().shared_bytes);
  }
  if (grid.cluster > kPortableCluster) {
    raise_limit<kKernel, cudaFuncAttributeNonPortableClusterSizeAllowed>(1);
  }
  if (!tiling.two_passes) {
    return launch(kKernel, grid, device, options, Pass::only, prefetchers, workspace, plan);
  }

  using Total = typename Maths<T, kStrips>::Total;
  const auto tile_bytes = static_cast<std::size_t>(tiling.total_bytes(tensors));
  std::byte* merged = workspace + tile_bytes * plan.tiles * tiling.pieces;
  const Grid merging{.blocks = plan.tiles,
                     .threads = kMergeThreads,
                     .shared_bytes = tile_bytes * kMergeThreads / kWarpSize,
                     .early_start = grid.early_start};
  launch(kKernel, grid, device, options, Pass::first, prefetchers, workspace, plan);
  launch(merge_pieces<Total, Share<T, kStrips>::kRows>, merging, device,
         reinterpret_cast<const Total*>(workspace), reinterpret_cast<Total*>(merged), tiling.pieces,
         tiling.across);
  launch(kKernel, grid, device, options, Pass::second, prefetchers, merged, plan);
}

template <template <class, bool> class Maths>
void launch_tiles(const Tensors& tensors, const Options& options, const Config& config,
                  std::byte* workspace, const Device& device) {
  with_float_type(tensors.arrays[tensors.result].dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, double>) {
      const auto run =
          tensors.in_strips() ? launch_passes<Maths, T, true> : launch_passes<Maths, T, false>;
      run(tensors, options, Tiling::of(config), workspace, device);
    }
  });
}

}  // namespace kops::cuda::softmax
