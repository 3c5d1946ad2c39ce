#pragma once

#include <type_traits>

#include "cuda/ptx/math.cuh"

namespace kops::cuda::softmax {

/// As good as a result of type T needs.
template <class T>
__device__ __forceinline__ float exponential(float x) {
  if constexpr (std::is_same_v<T, float>) {
    return expf(x);
  } else {
    return ptx::exp2(x * ptx::kLog2E);
  }
}

}  // namespace kops::cuda::softmax
