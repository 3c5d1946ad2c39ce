// Weights from an lse so large that its rounding matters. A row's top exponent should be zero, and
// must neither overflow nor vanish. A kernel settles each exponent of such a row or, where that
// would lengthen its main loop, lowers the lse once and caps every exponent.
#pragma once

#include <limits>

#include "cuda/element.cuh"

namespace kops::cuda {

/// From here on, the rounding of an f32 lse is worth a factor of two in the weights.
constexpr float kHugeLseLog2 = 0x1p22F;

__device__ __forceinline__ bool is_huge(float lse_log2) {
  return fabsf(lse_log2) > kHugeLseLog2 && lse_log2 != kInfinity<float>;
}

/// A bound on the rounding error of a huge lse.
__device__ __forceinline__ float rounding_of(float lse_log2) {
  return fabsf(lse_log2) / kHugeLseLog2;
}

/// An exponent that is zero but for the rounding of a huge lse becomes zero.
__device__ __forceinline__ float settle_exponent(float exponent, float lse_log2) {
  const float rounding = fabsf(lse_log2) > kHugeLseLog2 ? rounding_of(lse_log2) : 0;
  return exponent > -rounding ? 0 : exponent;
}

/// For capped_exponent(). One that overflowed becomes finite, or a masked score would give NaN.
__device__ __forceinline__ void lower_if_huge(float& lse_log2) {
  if (!is_huge(lse_log2)) return;
  lse_log2 = fmaxf(lse_log2 - rounding_of(lse_log2), std::numeric_limits<float>::lowest());
}

/// So that no weight exceeds 1.
__device__ __forceinline__ float capped_exponent(float exponent) {
  asm("min.NaN.f32 %0, %0, 0f00000000;" : "+f"(exponent));
  return exponent;
}

}  // namespace kops::cuda
