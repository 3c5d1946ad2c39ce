// The running softmax of a thread's two rows, as blocks of scores arrive.
//
// Weights are taken against a reference score that may lag the true maximum by a factor of 2^8,
// which 16-bit floats hold without loss. So after the first block the reference seldom moves, and
// the usual block needs no shuffle and no rescaling of the output.
#pragma once

#include "cuda/element.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/reduce.cuh"
#include "cuda/tile/register_tile.cuh"
#include "cuda/tile/softmax_state.hpp"

namespace kops::cuda {

/// What earlier sums must be multiplied by, if the warp has moved a reference.
struct Correction {
  bool needed = false;
  float factors[2] = {1, 1};

  template <int kColumns>
  __device__ __forceinline__ void apply(Accumulator<kColumns>& sums) const {
    if (needed) sums.for_each([&](float& value, int half, int) { value *= factors[half]; });
  }
};

/// A finished row: what turns its sums into the result, and the log of its denominator.
struct RowTotal {
  float factor, lse;
};

/// What moves a part's sums to the reference `top`, which is no smaller than its own.
__device__ __forceinline__ float weight_under(float top, const PartialSum& part) {
  return part.sum == 0 ? 0 : __expf(part.reference - top);
}

/// For a part that covers all the keys. `sink` is one more logit; -inf for none.
__device__ __forceinline__ RowTotal total_of(const PartialSum& part, float sink) {
  if (part.sum == 0) return {0, sink};
  if (sink == -kInfinity<float>)
    return {__fdividef(1, part.sum), part.reference + __logf(part.sum)};

  const float top = fmaxf(part.reference, sink);
  const float share = __expf(part.reference - top);
  const float denominator = part.sum * share + __expf(sink - top);
  return {__fdividef(share, denominator), top + __logf(denominator)};
}

class OnlineSoftmax {
 public:
  /// Turns a block's scores into weights. The true score is a value plus its row's `offsets` entry.
  template <int kColumns>
  __device__ __forceinline__ Correction absorb(Accumulator<kColumns>& scores,
                                               const float (&offsets)[2],
                                               const SoftmaxScale& scale) {
    // Two chains a row hide the instruction's latency.
    float tops[2][2];
    scores.for_each([&](float value, int half, int column) {
      float& top = tops[half][column % 2];
      top = column < 2 ? value : fmaxf(top, value);
    });

    float top[2];
    bool unusual = false;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      top[half] = fmaxf(tops[half][0], tops[half][1]) + offsets[half];
      unusual |= outgrows(top[half], half, scale) || is_extreme(half, scale);
    }

    Correction correction;
    correction.needed = __any_sync(kAllLanes, unusual);
    if (correction.needed) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        correction.factors[half] = follow(reduce_lanes(top[half], Max{}, kQuadLanes), half, scale);
      }
      subtract_huge_references(scores, offsets, scale);
    }

    float shifts[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      shifts[half] =
          is_extreme(half, scale) ? 0 : (offsets[half] - reference_[half]) * scale.to_log2;
    }
    scores.for_each([&](float& value, int half, int) {
      value = ptx::exp2(fmaf(value, scale.to_log2, shifts[half]));
      sum_[half] += value;
    });
    return correction;
  }

  // A caller that keeps its scores can save their maxima. While the references are steady, it takes
  // weight() of each score, and turns to absorb() only if try_adding() finds their sums too large.

  /// Before anything is added. The whole warp must call it, with each thread's largest scores.
  __device__ __forceinline__ void start_from(const float (&tops)[2]) {
    reference_[0] = reduce_lanes(tops[0], Max{}, kQuadLanes);
    reference_[1] = reduce_lanes(tops[1], Max{}, kQuadLanes);
  }

  /// The whole warp must call it.
  [[nodiscard]] __device__ __forceinline__ bool is_steady(const SoftmaxScale& scale) const {
    return !__any_sync(kAllLanes, is_extreme(0, scale) || is_extreme(1, scale));
  }

  [[nodiscard]] __device__ __forceinline__ float weight(float score, int half,
                                                        const SoftmaxScale& scale) const {
    return ptx::exp2(fmaf(score, scale.to_log2, -reference_[half] * scale.to_log2));
  }

  /// The whole warp must call it, with each thread's sums of weights.
  __device__ __forceinline__ bool try_adding(const float (&sums)[2]) {
    constexpr float kLargestWeight = 0x1p14F;
    if (__any_sync(kAllLanes, fmaxf(sums[0], sums[1]) > kLargestWeight)) return false;
    sum_[0] += sums[0];
    sum_[1] += sums[1];
    return true;
  }

  /// The whole warp must call it.
  [[nodiscard]] __device__ __forceinline__ PartialSum partial(int half,
                                                              const SoftmaxScale& scale) const {
    return {reference_[half] * (scale.to_log2 * ptx::kLn2),
            reduce_lanes(sum_[half], Sum{}, kQuadLanes)};
  }

 private:
  static constexpr float kMaxLagLog2 = 8;

  [[nodiscard]] __device__ bool outgrows(float top, int half, const SoftmaxScale& scale) const {
    return (top - reference_[half]) * scale.to_log2 > kMaxLagLog2;
  }

  /// Huge, or still -inf.
  [[nodiscard]] __device__ bool is_extreme(int half, const SoftmaxScale& scale) const {
    return fabsf(reference_[half]) > scale.huge;
  }

  /// Each row decides for itself, so that its bits do not depend on its neighbours in the warp.
  __device__ __forceinline__ float follow(float top, int half, const SoftmaxScale& scale) {
    if (!outgrows(top, half, scale)) return 1;
    const float factor = ptx::exp2((reference_[half] - top) * scale.to_log2);
    reference_[half] = top;
    sum_[half] *= factor;
    return factor;
  }

  template <int kColumns>
  __device__ __forceinline__ void subtract_huge_references(Accumulator<kColumns>& scores,
                                                           const float (&offsets)[2],
                                                           const SoftmaxScale& scale) const {
    bool huge[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      huge[half] = is_extreme(half, scale) && reference_[half] != -kInfinity<float>;
    }
    if (!__any_sync(kAllLanes, huge[0] || huge[1])) return;
    const float added[2] = {huge[0] ? offsets[0] : -0.0F, huge[1] ? offsets[1] : -0.0F};
    const float taken[2] = {huge[0] ? reference_[0] : 0, huge[1] ? reference_[1] : 0};
    scores.for_each(
        [&](float& value, int half, int) { value = value + added[half] - taken[half]; });
  }

  float reference_[2] = {-kInfinity<float>, -kInfinity<float>};
  /// This thread's columns only; quads add up at the end.
  float sum_[2] = {0, 0};
};

}  // namespace kops::cuda
