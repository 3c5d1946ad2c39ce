// The gradient of softmax and log-softmax. tile_kernel.cuh has the tiling and the limits.
#include "core/softmax_problem.hpp"
#include "cuda/reduce.cuh"
#include "cuda/softmax/tile_kernel.cuh"
#include "cuda/softmax/values.cuh"

namespace kops::cuda {
namespace softmax {
namespace {

/// Of out * dout over part of a row; for log-softmax, of dout.
struct GradientSum {
  float sum = 0;

  __device__ __forceinline__ void merge(GradientSum other) { sum += other.sum; }

  template <int kRows>
  __device__ __forceinline__ static void merge_lanes(GradientSum (&rows)[kRows], LaneGroup group) {
    group.reduce<&GradientSum::sum>(rows, Sum{});
  }
};

template <class T, bool kStrips>
struct Backward {
  using Problem = SoftmaxBackwardProblem;
  using Total = GradientSum;
  static constexpr int kResult = Problem::kDx;
  static constexpr int kWidth = Share<T, kStrips>::kWidth;
  static constexpr int kRows = Share<T, kStrips>::kRows;

  const Share<T, kStrips>& share;
  const Options& options;

  __device__ __forceinline__ void prefetch() const {
    share.prefetch(Problem::kDout);
    share.prefetch(Problem::kOut);
  }

  __device__ __forceinline__ void fetch() const {
    share.fetch(Problem::kDout, T{});
    share.fetch(Problem::kOut, T{});
    if (options.masked) share.fetch(Problem::kMask, std::uint8_t{0});
  }

  __device__ __forceinline__ void add(Totals<Total, kRows>& totals, int slot) const {
    Widened<T> terms = held(Problem::kDout, slot);
    if (!options.log) {
      const Widened<T> out = held(Problem::kOut, slot);
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        terms.values[e] *= out.values[e];
      }
    }
    zero_hidden(terms, slot);
#pragma unroll
    for (int e = 0; e < kWidth; ++e) {
      totals.rows[e % kRows].sum += terms.values[e];
    }
  }

  __device__ __forceinline__ void write(const Totals<Total, kRows>& totals) const {
    share.write(kResult, [&](int slot) {
      const Widened<T> dout = held(Problem::kDout, slot);
      const Widened<T> out = held(Problem::kOut, slot);
      Widened<T> dx;
      if (options.log) {
#pragma unroll
        for (int e = 0; e < kWidth; ++e) {
          const float probability = exponential<T>(out.values[e]);
          dx.values[e] =
              options.scale * (dout.values[e] - probability * totals.rows[e % kRows].sum);
        }
      } else {
#pragma unroll
        for (int e = 0; e < kWidth; ++e) {
          dx.values[e] =
              options.scale * (out.values[e] * (dout.values[e] - totals.rows[e % kRows].sum));
        }
      }
      zero_hidden(dx, slot);
      return narrowed<T>(dx);
    });
  }

 private:
  [[nodiscard]] __device__ __forceinline__ Widened<T> held(int operand, int slot) const {
    return widened(share.template held<T>(operand, slot));
  }

  __device__ __forceinline__ void zero_hidden(Widened<T>& pack, int slot) const {
    if (options.masked) hide(pack, share.template held<std::uint8_t>(Problem::kMask, slot), 0);
  }
};

void run_backward(const SoftmaxBackwardProblem& problem, const Config& config, std::byte* workspace,
                  const Device& device) {
  const Options options{.scale = static_cast<float>(problem.scale),
                        .log = problem.log,
                        .masked = problem.mask.present};
  launch_tiles<Backward>(Tensors(problem), options, config, workspace, device);
}

}  // namespace
}  // namespace softmax

extern const Kernel<SoftmaxBackwardProblem> kSoftmaxBackwardResident{
    .name = "resident",
    .reject = softmax::of_problem<softmax::reject_resident>,
    .configs = softmax::of_problem<softmax::resident_configs>,
    .launch = softmax::run_backward};

extern const Kernel<SoftmaxBackwardProblem> kSoftmaxBackwardTwoPass{
    .name = "two_pass",
    .reject = softmax::of_problem<softmax::reject_two_pass>,
    .configs = softmax::of_problem<softmax::two_pass_configs>,
    .launch = softmax::run_backward};

}  // namespace kops::cuda
