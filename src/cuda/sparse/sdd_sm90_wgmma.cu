// SDD on Hopper's wgmma.
//
// Shapes: f16 or bf16; every block size; `a` and `b` each row-major or column-major.
//
// Tiling: sdd_kernel.cuh. A warpgroup multiplies 64 rows by all of a tile's columns, whether or not
// each row has a block there, and stores the blocks that exist.
//
// Limits: lines of `a`, `b` and `out` that are whole, aligned 16-byte vectors.
#include <cuda/ptx>

#include "cuda/sparse/sdd_configs.hpp"
#include "cuda/sparse/sdd_kernel.cuh"
#include "cuda/tile/shared_products.cuh"

namespace kops::cuda {
namespace sdd::wgmma {
namespace {

constexpr std::array kTilings{
    Tiling{.rows = 64, .columns = 64, .stages = 3, .warpgroups = 1, .blocks = 5},
    Tiling{.rows = 128, .columns = 64, .stages = 3, .warpgroups = 1, .blocks = 3},
    Tiling{.rows = 64, .columns = 128, .stages = 4, .warpgroups = 1, .blocks = 2},
    Tiling{.rows = 128, .columns = 128, .stages = 3, .warpgroups = 2, .blocks = 2},
};

template <class T, std::size_t kIndex>
struct Products {
  using Element = T;
  static constexpr Tiling kTiling = kTilings[kIndex];

  Accumulator<kTiling.columns> sums[kTiling.own_panels()];

  __device__ __forceinline__ static void publish() {
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
  }

  template <class Refill>
  __device__ __forceinline__ void multiply(const Arguments& args, const Chunk<T>& chunk,
                                           const Refill& refill) {
    with_order(args.a, [&](auto a_along) {
      with_order(args.b, [&](auto b_along) {
#pragma unroll
        for (int panel = 0; panel < kTiling.own_panels(); ++panel) {
          start_shared_product<summed_axis(decltype(a_along)::value),
                               summed_axis(decltype(b_along)::value), Panel<T>::kDepth, T>(
              sums[panel], describe(chunk.a[panel]), describe(*chunk.b), !chunk.first);
        }
      });
    });
    refill();
    ptx::wgmma_wait<0>();
#pragma unroll
    for (int panel = 0; panel < kTiling.own_panels(); ++panel) {
      sums[panel].pin();
    }
  }

 private:
  using Tile = SharedTile<T, kPanelLines, Panel<T>::kDepth>;

  static constexpr ptx::Sums summed_axis(bool along) {
    return along ? ptx::Sums::columns : ptx::Sums::rows;
  }

  /// A product may run on into the panels that follow, which lie as further rows or slabs would.
  __device__ __forceinline__ static TileDescriptor<Tile> describe(const Panel<T>& panel) {
    return TileDescriptor<Tile>(reinterpret_cast<const Tile&>(panel));
  }
};

const char* reject(const SddProblem& problem, const Device& /*device*/) {
  if (!is_half(problem.a.dtype)) return "it takes f16 and bf16";
  return reject_shapes(problem);
}

KernelLauncher find_launcher(DType dtype, std::size_t index) {
  if (dtype == DType::bf16) return launcher_of<Products, __nv_bfloat16, kTilings.size()>(index);
  return launcher_of<Products, __half, kTilings.size()>(index);
}

constexpr Family kFamily{.tilings = kTilings,
                         .find_launcher = find_launcher,
                         .product_ns = 2.3,
                         .chunk_ns = 280,
                         .skips = false};

}  // namespace
}  // namespace sdd::wgmma

extern const Kernel<SddProblem> kSddSm90Wgmma =
    sdd::make_row<sdd::wgmma::kFamily>("sm90_wgmma", sdd::wgmma::reject);

}  // namespace kops::cuda
