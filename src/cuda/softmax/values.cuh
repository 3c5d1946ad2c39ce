// Elements on their way through f32.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/pack.cuh"
#include "cuda/ptx/math.cuh"

namespace kops::cuda::softmax {

/// A pack's elements in f32.
template <class T>
using Widened = Pack<float, Vector<T>::kSize>;

template <class T>
__device__ __forceinline__ Pack<T, Vector<T>::kSize> narrowed(const Widened<T>& wide) {
  if constexpr (std::is_same_v<T, float>) {
    return wide;
  } else {
    std::uint32_t pairs[Vector<T>::kSize / 2];
#pragma unroll
    for (int i = 0; i < Vector<T>::kSize / 2; ++i) {
      pairs[i] = ptx::pack<T>(wide.values[2 * i], wide.values[2 * i + 1]);
    }
    return reinterpreted<Pack<T, Vector<T>::kSize>>(pairs);
  }
}

template <class Element, int kSize>
__device__ __forceinline__ Pack<float, kSize> widened(const Pack<Element, kSize>& pack) {
  Pack<float, kSize> wide;
  if constexpr (std::is_same_v<Element, __nv_bfloat16>) {
    // One instruction for each element, where the conversion takes two for the upper ones.
    std::uint32_t pairs[kSize / 2];
    std::memcpy(pairs, &pack, sizeof(pairs));
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      wide.values[e] = __uint_as_float(e % 2 == 0 ? pairs[e / 2] << 16 : pairs[e / 2] & 0xffff0000);
    }
  } else {
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      wide.values[e] = static_cast<float>(pack.values[e]);
    }
  }
  return wide;
}

/// Replaces the values that the mask hides.
template <int kSize>
__device__ __forceinline__ void hide(Pack<float, kSize>& pack,
                                     const Pack<std::uint8_t, kSize>& mask, float replacement) {
#pragma unroll
  for (int e = 0; e < kSize; ++e) {
    if (mask.values[e] == 0) pack.values[e] = replacement;
  }
}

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
