// What host code and CUDA kernels share.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define KOPS_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define KOPS_HOST_DEVICE inline
#endif

namespace kops {

/// For a >= 0 and b > 0.
template <class T>
KOPS_HOST_DEVICE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
KOPS_HOST_DEVICE constexpr T round_up(T a, T multiple) {
  return ceil_div(a, multiple) * multiple;
}

/// Takes its arguments by value, so that device code may pass constants.
template <class T>
KOPS_HOST_DEVICE constexpr T clamp_to(T value, T low, T high) {
  if (value < low) return low;
  return value > high ? high : value;
}

KOPS_HOST_DEVICE bool is_aligned(const void* address, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

/// The largest power of two, up to `limit`, that divides the address and every given byte stride.
template <class... Strides>
int common_alignment(int limit, const void* address, Strides... byte_strides) {
  const auto bits = ((reinterpret_cast<std::uintptr_t>(address) | static_cast<unsigned>(limit)) |
                     ... | static_cast<std::uintptr_t>(byte_strides));
  return static_cast<int>(bits & (~bits + 1));
}

}  // namespace kops
