// DSD on Hopper's tensor cores.
//
// Shapes: f16 or bf16. dsd_kernel.cuh has the other shapes and the limits.
//
// Tiling: 128 rows by 64, 128 or 256 columns. Each of two warpgroups sums four strips. The
// narrowest tile leaves room for a second block on each SM.
#include "cuda/ptx/wgmma.cuh"
#include "cuda/sparse/dsd_kernel.cuh"
#include "cuda/tile/shared_tile.cuh"

namespace kops::cuda {
namespace dsd {
namespace {

template <class T, int kTileColumns>
struct WarpgroupProducts {
  using Element = T;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kWarpStrips = 1;
  static constexpr int kWarpColumns = kColumns;
  static constexpr int kTeam = kWarpgroupRows / kStripRows;
  static constexpr int kMaxResident = kColumns == 64 ? 2 : 1;

  __device__ static int first_member(int warp) { return warp; }
  __device__ static int first_column(int /*warp*/) { return 0; }

  template <Runs kSparse, Runs kDense>
  __device__ __forceinline__ static void add(Accumulator<kColumns> (&sums)[1],
                                             const Stage<T, kColumns>& stage, std::uint32_t mask,
                                             int warp) {
    const int team = warp / kTeam;
    // cp.async wrote the stage as ordinary stores do, and wgmma reads it as TMA does.
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
    sums[0].pin();
#pragma unroll
    for (int slot = 0; slot < Step::kSlots; ++slot) {
      if ((mask & bits_of(slot, team * kTeam, kTeam)) == 0) continue;
      ptx::wgmma_fence();
#pragma unroll
      for (int column = 0; column < kColumns; column += kWidth) {
        ptx::Wgmma<T, kWidth>::template from_shared<summed(kSparse), summed(kDense)>(
            reinterpret_cast<float (&)[kWidth / 2]>(sums[0].values[column / 2]),
            describe<kSparse>(stage.sparse, team, slot),
            describe<kDense>(stage.dense, column / kDepth<T>, slot), true);
      }
      ptx::wgmma_commit();
    }
    ptx::wgmma_wait<0>();
    sums[0].pin();
  }

 private:
  /// One instruction must fit in the 128 registers that a thread starts with.
  static constexpr int kWidth = std::min(kColumns, 128);

  __device__ static constexpr ptx::Sums summed(Runs runs) {
    return runs == Runs::along_sum ? ptx::Sums::columns : ptx::Sums::rows;
  }

  /// Either way round, an operand is a row of square slabs.
  template <Runs kRuns, int kExtent>
  __device__ static std::uint64_t describe(const Operand<T, kExtent>& operand, int first_square,
                                           int slot) {
    using Slabs = SharedTile<T, kDepth<T>, kExtent>;
    const TileDescriptor slabs(reinterpret_cast<const Slabs&>(operand), 0, first_square);
    return kRuns == Runs::along_sum ? slabs.columns(slot) : slabs.rows(slot);
  }
};

const char* reject_wgmma(const DsdProblem& problem, const Device& /*device*/) {
  if (size_of(problem.out.dtype) != 2) return "it takes f16 and bf16";
  return reject_operands(problem);
}

std::vector<Config> wgmma_configs(const DsdProblem& problem, const Device& device) {
  static constexpr Tiling kTilings[] = {{64, 1}, {64, 2}, {128, 1}, {256, 1}};
  return list_configs(problem, kTilings, device);
}

void run_wgmma(const DsdProblem& problem, const Config& config, std::byte* workspace,
               const Device& device) {
  const Arguments args = prepare(problem, config, workspace, device);
  with_float_type(problem.out.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (sizeof(T) == 2) {
      switch (config.knobs[kColumns]) {
        case 64: return launch_products<WarpgroupProducts<T, 64>>(args, config, device);
        case 128: return launch_products<WarpgroupProducts<T, 128>>(args, config, device);
        default: return launch_products<WarpgroupProducts<T, 256>>(args, config, device);
      }
    }
  });
}

}  // namespace
}  // namespace dsd

extern const Kernel<DsdProblem> kDsdSm90Wgmma{.name = "sm90_wgmma",
                                              .reject = dsd::reject_wgmma,
                                              .configs = dsd::wgmma_configs,
                                              .launch = dsd::run_wgmma};

}  // namespace kops::cuda
