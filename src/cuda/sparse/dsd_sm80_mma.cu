// DSD on mma.sync, for any GPU from Ampere on.
//
// Shapes: f16, bf16, or f32 as tf32. dsd_kernel.cuh has the other shapes and the limits.
//
// Tiling: 128 rows by 64 or 128 columns. Each warp sums two strips over half of the columns.
#include "cuda/ptx/mma.cuh"
#include "cuda/sparse/dsd_kernel.cuh"

namespace kops::cuda {
namespace dsd {
namespace {

/// Loads 16 rows or columns by 32 bytes of the sum, from `corner` + `step` on, as mma.sync's left
/// operand. It serves as two right operands too: registers 0 and 2, and 1 and 3.
template <Runs kRuns, class T, int kExtent>
__device__ __forceinline__ void load_fragment(std::uint32_t (&fragment)[4],
                                              const Operand<T, kExtent>& operand, Place corner,
                                              Place step) {
  constexpr bool kAcross = kRuns == Runs::across_sum;
  constexpr bool kTf32 = std::is_same_v<T, float>;
  const auto quarter = [&](unsigned index) {
    return Place{corner.x + index % 2 * 8, corner.k + index / 2 * Vector<T>::kSize};
  };
  const unsigned lane = lane_index();
  if constexpr (kAcross && kTf32) {  // ldmatrix transposes only 16-bit values
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Place place{quarter(i).x + lane / kQuadLanes, quarter(i).k + lane % kQuadLanes};
      fragment[i] = *static_cast<const std::uint32_t*>(operand.template find<kRuns>(place, step));
    }
  } else {
    Place place = quarter(lane / 8);
    (kAcross ? place.k : place.x) += lane % 8;
    ptx::load_matrices<kAcross>(fragment, operand.template find<kRuns>(place, step));
  }
  if constexpr (kTf32) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      fragment[i] = ptx::round_to_tf32(fragment[i]);
  }
}

template <class T, int kTileColumns>
struct WarpProducts {
  using Element = T;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kWarpStrips = 2;
  static constexpr int kWarpColumns = kColumns / 2;
  static constexpr int kTeam = kWarpStrips;
  static constexpr int kMaxResident = 1;

  // Warps four apart share a tensor core. Giving them different strips spreads uneven ones.
  __device__ static int first_member(int warp) { return warp / 2 * kWarpStrips; }
  __device__ static int first_column(int warp) { return warp % 2 * kWarpColumns; }

  template <Runs kSparse, Runs kDense>
  __device__ __forceinline__ static void add(Accumulator<kWarpColumns> (&sums)[kWarpStrips],
                                             const Stage<T, kColumns>& stage, std::uint32_t mask,
                                             int warp) {
#pragma unroll
    for (unsigned slot = 0; slot < kStageSlots<T>; ++slot) {
      if ((mask & bits_of(slot, first_member(warp), kTeam)) == 0) continue;
#pragma unroll
      for (unsigned k = 0; k < kStripRows; k += 2 * Vector<T>::kSize) {
        add_at<kSparse, kDense>(sums, stage, slot * kStripRows + k, warp);
      }
    }
  }

 private:
  template <Runs kSparse, Runs kDense>
  __device__ __forceinline__ static void add_at(Accumulator<kWarpColumns> (&sums)[kWarpStrips],
                                                const Stage<T, kColumns>& stage, unsigned k,
                                                int warp) {
    std::uint32_t left[kWarpStrips][4];
    std::uint32_t right[kWarpColumns / 16][4];
    const Place rows{first_member(warp) * unsigned{kStripRows}, 0};
    const Place columns{static_cast<unsigned>(first_column(warp)), 0};
#pragma unroll
    for (unsigned strip = 0; strip < kWarpStrips; ++strip) {
      load_fragment<kSparse>(left[strip], stage.sparse, rows, {strip * kStripRows, k});
    }
#pragma unroll
    for (unsigned column = 0; column < kWarpColumns; column += 16) {
      load_fragment<kDense>(right[column / 16], stage.dense, columns, {column, k});
    }
#pragma unroll
    for (int column = 0; column < kWarpColumns; column += 16) {
      const auto& pairs = right[column / 16];
#pragma unroll
      for (int i = 0; i < 2 * kWarpStrips; ++i) {
        const int half = i % 2;
        float* values = &sums[i / 2].values[column / 2 + 4 * half];
        if constexpr (std::is_same_v<T, float>) {
          ptx::mma_tf32(values, left[i / 2], pairs[half], pairs[half + 2]);
        } else {
          ptx::mma<T>(values, left[i / 2], pairs[half], pairs[half + 2]);
        }
      }
    }
  }
};

const char* reject_mma(const DsdProblem& problem, const Device& /*device*/) {
  if (size_of(problem.out.dtype) != 2 && !problem.tf32) return "it takes f16, bf16 and tf32";
  return reject_operands(problem);
}

std::vector<Config> mma_configs(const DsdProblem& problem, const Device& device) {
  static constexpr Tiling kTilings[] = {{64, 1}, {128, 1}};
  return list_configs(problem, kTilings, device);
}

void run_mma(const DsdProblem& problem, const Config& config, std::byte* workspace,
             const Device& device) {
  const Arguments args = prepare(problem, config, workspace, device);
  with_float_type(problem.out.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, double>) {
      if (config.knobs[kColumns] == 64) {
        launch_products<WarpProducts<T, 64>>(args, config, device);
      } else {
        launch_products<WarpProducts<T, 128>>(args, config, device);
      }
    }
  });
}

}  // namespace
}  // namespace dsd

extern const Kernel<DsdProblem> kDsdSm80Mma{.name = "sm80_mma",
                                            .reject = dsd::reject_mma,
                                            .configs = dsd::mma_configs,
                                            .launch = dsd::run_mma};

}  // namespace kops::cuda
