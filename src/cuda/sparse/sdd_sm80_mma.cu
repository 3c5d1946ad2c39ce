// SDD on mma.sync, for any GPU from Ampere on.
//
// Shapes: f16, bf16, or f32 as tf32; every block size; `a` and `b` each row-major or column-major.
//
// Tiling: sdd_kernel.cuh. A warp holds a chunk of its one or two strips of `a` in registers, and
// skips the strips of `b` at which they have no block.
//
// Limits: lines of `a`, `b` and `out` that are whole, aligned 16-byte vectors.
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/sparse/sdd_configs.hpp"
#include "cuda/sparse/sdd_kernel.cuh"

namespace kops::cuda {
namespace sdd::mma {
namespace {

constexpr std::array kTilings{
    Tiling{.rows = 64, .columns = 64, .stages = 3, .warpgroups = 1, .blocks = 4},
    Tiling{.rows = 128, .columns = 64, .stages = 3, .warpgroups = 1, .blocks = 3},
};

/// The instructions that it takes to sum a panel's depth.
constexpr int kSlices = 4;

/// One strip of a panel. In each slice, register i holds the upper eight rows if i is odd, and the
/// later half of the terms if i >= 2. That is a left operand, or two right ones.
template <class T>
struct StripFragments {
  std::uint32_t slices[kSlices][4];

  template <bool kAlong>
  __device__ __forceinline__ void load(Panel<T>& panel, int slot) {
    const int lane = lane_index();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      if constexpr (kAlong) {
        const unsigned own = Panel<T>::offset(lane % 16, lane / 16);
        ptx::load_matrices<false>(slices[slice], panel.after(own, kStripRows * slot, 2 * slice));
      } else if constexpr (sizeof(T) == 2) {
        const unsigned own = Panel<T>::offset(lane / 16 * 8 + lane % 8, lane / 8 % 2);
        ptx::load_matrices<true>(slices[slice], panel.after(own, 16 * slice, 2 * slot));
      } else {
        load_words_across(slices[slice], panel, slot, slice);
      }
      if constexpr (sizeof(T) == 4) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          slices[slice][i] = ptx::round_to_tf32(slices[slice][i]);
        }
      }
    }
  }

 private:
  /// ldmatrix can transpose only 16-bit values.
  __device__ __forceinline__ static void load_words_across(std::uint32_t (&words)[4],
                                                           Panel<T>& panel, int slot, int slice) {
    const int row = lane_index() / kQuadLanes;
    const unsigned own = Panel<T>::offset(lane_index() % kQuadLanes, row / 4) + row % 4 * sizeof(T);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int lines = slot / 2 * Panel<T>::kDepth + 8 * slice + i / 2 * 4;
      words[i] = *reinterpret_cast<const std::uint32_t*>(
          panel.after(own, lines, slot % 2 * 4 + i % 2 * 2));
    }
  }
};

template <class T, std::size_t kIndex>
struct Products {
  using Element = T;
  static constexpr Tiling kTiling = kTilings[kIndex];
  static constexpr int kStrips = kTiling.own_panels();

  Accumulator<kTiling.columns> sums[kStrips];

  __device__ __forceinline__ Products() { clear(sums); }

  __device__ __forceinline__ static void publish() {}

  template <class Refill>
  __device__ __forceinline__ void multiply(const Arguments& args, const Chunk<T>& chunk,
                                           const Refill& refill) {
    refill();
    StripFragments<T> left[kStrips];
    with_order(args.a, [&](auto along) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        left[strip].template load<decltype(along)::value>(chunk.a[strip],
                                                          chunk.member % Step::kSlots);
      }
    });
    const unsigned wanted = wanted_slots(chunk);
    with_order(args.b, [&](auto along) {
#pragma unroll
      for (int slot = 0; slot < kTiling.steps() * Step::kSlots; ++slot) {
        if ((wanted >> slot & 1) == 0) continue;
        StripFragments<T> right;
        right.template load<decltype(along)::value>(chunk.b[slot / Step::kSlots],
                                                    slot % Step::kSlots);
        add_products(left, right, slot);
      }
    });
  }

 private:
  /// A bit for each of the tile's slots that one of the warp's strips has.
  __device__ __forceinline__ static unsigned wanted_slots(const Chunk<T>& chunk) {
    unsigned wanted = 0;
#pragma unroll
    for (int step = 0; step < kTiling.steps(); ++step) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        wanted |= slots_of(chunk.masks[step], chunk.member + strip * Step::kSlots)
                  << (step * Step::kSlots);
      }
    }
    return ptx::uniform(wanted);
  }

  __device__ __forceinline__ void add_products(const StripFragments<T> (&left)[kStrips],
                                               const StripFragments<T>& right, int slot) {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        float* sum = sums[i / 2].values + 8 * slot + i % 2 * 4;
        const std::uint32_t* halves = right.slices[slice] + i % 2;
        if constexpr (sizeof(T) == 2) {
          ptx::mma<T>(sum, left[i / 2].slices[slice], halves[0], halves[2]);
        } else {
          ptx::mma_tf32(sum, left[i / 2].slices[slice], halves[0], halves[2]);
        }
      }
    }
  }
};

const char* reject(const SddProblem& problem, const Device& /*device*/) {
  if (!is_half(problem.a.dtype) && !problem.tf32) return "it takes f16, bf16, and f32 as tf32";
  return reject_shapes(problem);
}

KernelLauncher find_launcher(DType dtype, std::size_t index) {
  switch (dtype) {
    case DType::f16: return launcher_of<Products, __half, kTilings.size()>(index);
    case DType::bf16: return launcher_of<Products, __nv_bfloat16, kTilings.size()>(index);
    default: return launcher_of<Products, float, kTilings.size()>(index);
  }
}

constexpr Method kMethod{.tilings = kTilings,
                         .find_launcher = find_launcher,
                         .product_ns = 6.6,
                         .chunk_ns = 520,
                         .skips = true};

}  // namespace
}  // namespace sdd::mma

extern const Kernel<SddProblem> kSddSm80Mma =
    sdd::make_row<sdd::mma::kMethod>("sm80_mma", sdd::mma::reject);

}  // namespace kops::cuda
