// Softmax and log-softmax of scale * x + bias under a mask. tile_kernel.cuh has the tiling and the
// limits.
//
// Each thread sums against its own running maximum, so a row needs one round of communication.
#include <cfloat>

#include "core/softmax_problem.hpp"
#include "cuda/ptx/math.cuh"
#include "cuda/reduce.cuh"
#include "cuda/softmax/tile_kernel.cuh"
#include "cuda/softmax/values.cuh"

namespace kops::cuda {
namespace softmax {
namespace {

/// Part of a row: its maximum, and its sum of exp(score - top).
struct alignas(8) Mass {
  /// Finite, so that parts which hold only -inf need no case of their own.
  float top = -FLT_MAX;
  float sum = 0;

  template <int kSize>
  __device__ __forceinline__ void add(const Pack<float, kSize>& scores) {
    float new_top = top;
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      new_top = fmaxf(new_top, scores.values[e]);
    }
    float added = weight(scores.values[0] - new_top);
#pragma unroll
    for (int e = 1; e < kSize; ++e) {
      added += weight(scores.values[e] - new_top);
    }
    *this = {new_top, sum * weight(top - new_top) + added};
  }

  /// One exponential is enough, since the higher side keeps its weight.
  __device__ __forceinline__ void merge(Mass other) {
    const float lower = weight(-fabsf(other.top - top));
    sum = other.top > top ? sum * lower + other.sum : other.sum * lower + sum;
    top = fmaxf(top, other.top);
  }

  template <int kRows>
  __device__ __forceinline__ static void merge_lanes(Mass (&rows)[kRows], LaneGroup group) {
    float own_tops[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      own_tops[row] = rows[row].top;
    }
    group.reduce<&Mass::top>(rows, Max{});
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      rows[row].sum *= weight(own_tops[row] - rows[row].top);
    }
    group.reduce<&Mass::sum>(rows, Sum{});
  }

 private:
  /// Enough for f32 too: the error grows with the distance, but the term shrinks far faster.
  __device__ __forceinline__ static float weight(float distance) {
    return ptx::exp2(distance * ptx::kLog2E);
  }
};

template <class T, bool kStrips>
struct Forward {
  using Total = Mass;
  static constexpr int kResult = SoftmaxProblem::kOut;
  static constexpr int kWidth = Share<T, kStrips>::kWidth;
  static constexpr int kRows = Share<T, kStrips>::kRows;

  const Share<T, kStrips>& share;
  const Options& options;

  __device__ __forceinline__ void prefetch() const { share.prefetch(SoftmaxProblem::kX); }

  __device__ __forceinline__ void fetch() const {
    // What lies outside the row scores -inf.
    share.fetch(SoftmaxProblem::kX, static_cast<T>(copysignf(kInfinity<float>, -options.scale)));
    if (options.masked) share.fetch(SoftmaxProblem::kMask, std::uint8_t{0});
    if (!options.biased) return;
    if (has_f32_bias()) {
      share.fetch(SoftmaxProblem::kBias, 0.0F);
    } else {
      share.fetch(SoftmaxProblem::kBias, T{});
    }
  }

  __device__ __forceinline__ void add(Totals<Mass, kRows>& totals, int slot) const {
    const Widened<T> pack = scores(slot);
    if constexpr (kStrips) {
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        totals.rows[e].merge({pack.values[e], 1});
      }
    } else {
      totals.rows[0].add(pack);
    }
  }

  __device__ __forceinline__ void write(const Totals<Mass, kRows>& totals) const {
    // What stands for the division by each row's sum, which is 1 if nothing is kept.
    float norms[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float sum = totals.rows[row].sum == 0 ? 1 : totals.rows[row].sum;
      if constexpr (std::is_same_v<T, float>) {
        norms[row] = options.log ? logf(sum) : __fdividef(1, sum);
      } else {
        norms[row] = __log2f(sum) * (options.log ? ptx::kLn2 : 1);
      }
    }
    share.write(kResult, [&](int slot) {
      Widened<T> pack = scores(slot);
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        pack.values[e] -= totals.rows[e % kRows].top;
      }
      if (options.log) {
#pragma unroll
        for (int e = 0; e < kWidth; ++e) {
          pack.values[e] -= norms[e % kRows];
        }
      } else {
#pragma unroll
        for (int e = 0; e < kWidth; ++e) {
          pack.values[e] = probability(pack.values[e], norms[e % kRows]);
        }
      }
      return narrowed<T>(pack);
    });
  }

 private:
  __device__ __forceinline__ static float probability(float distance, float norm) {
    if constexpr (std::is_same_v<T, float>) {
      return expf(distance) * norm;
    } else {
      return ptx::exp2(fmaf(distance, ptx::kLog2E, -norm));
    }
  }

  [[nodiscard]] __device__ __forceinline__ bool has_f32_bias() const {
    return std::is_same_v<T, float> || options.f32_bias;
  }

  [[nodiscard]] __device__ __forceinline__ Widened<T> scores(int slot) const {
    Widened<T> pack = widened(share.template held<T>(SoftmaxProblem::kX, slot));
    if (!options.scored) return pack;
    // A rounded product: fused with the subtraction of the maximum, it would leave a residue that
    // overflows exp() for huge scores.
#pragma unroll
    for (int e = 0; e < kWidth; ++e) {
      pack.values[e] = __fmul_rn(options.scale, pack.values[e]);
    }
    if (options.biased) {
      const Widened<T> bias = has_f32_bias()
                                  ? share.template held<float>(SoftmaxProblem::kBias, slot)
                                  : widened(share.template held<T>(SoftmaxProblem::kBias, slot));
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        pack.values[e] += bias.values[e];
      }
    }
    if (options.masked) {
      hide(pack, share.template held<std::uint8_t>(SoftmaxProblem::kMask, slot), -kInfinity<float>);
    }
    return pack;
  }
};

void run_forward(const SoftmaxProblem& problem, const Config& config, std::byte* workspace,
                 const Device& device) {
  const Options options{.scale = static_cast<float>(problem.scale),
                        .log = problem.log,
                        .masked = problem.mask.present,
                        .biased = problem.bias.present,
                        .f32_bias = problem.bias.dtype == DType::f32,
                        .scored = problem.scale != 1 || problem.bias || problem.mask};
  launch_tiles<Forward>(Tensors(problem), options, config, workspace, device);
}

}  // namespace
}  // namespace softmax

extern const Kernel<SoftmaxProblem> kSoftmaxResident{
    .name = "resident",
    .reject = softmax::of_problem<softmax::reject_resident>,
    .configs = softmax::of_problem<softmax::resident_configs>,
    .launch = softmax::run_forward};

extern const Kernel<SoftmaxProblem> kSoftmaxTwoPass{
    .name = "two_pass",
    .reject = softmax::of_problem<softmax::reject_two_pass>,
    .configs = softmax::of_problem<softmax::two_pass_configs>,
    .launch = softmax::run_forward};

}  // namespace kops::cuda
