// Elements in global memory: by run-time type at any alignment, or as typed 16-byte vectors.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/dtype.hpp"
#include "core/strided.hpp"
#include "cuda/vectors.hpp"

namespace kops::cuda {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

/// The type that sums of T run in.
template <class T>
using SumType = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Calls `function` with a std::type_identity of the float type that `dtype` names.
template <class Function>
void with_float_type(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::f16: return function(std::type_identity<__half>{});
    case DType::bf16: return function(std::type_identity<__nv_bfloat16>{});
    case DType::f32: return function(std::type_identity<float>{});
    default: return function(std::type_identity<double>{});
  }
}

// The bytes are volatile: otherwise the compiler merges both branches into the aligned access.

template <class T>
__device__ __forceinline__ T load_unaligned(const std::byte* address) {
  if (is_aligned(address, sizeof(T))) return *reinterpret_cast<const T*>(address);
  std::array<unsigned char, sizeof(T)> bytes;
#pragma unroll
  for (std::size_t i = 0; i < sizeof(T); ++i) {
    bytes[i] = reinterpret_cast<const volatile unsigned char*>(address)[i];
  }
  T value;
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof(T));
  return value;
}

template <class T>
__device__ __forceinline__ void store_unaligned(std::byte* address, T value) {
  if (is_aligned(address, sizeof(T))) {
    *reinterpret_cast<T*>(address) = value;
    return;
  }
  std::array<unsigned char, sizeof(T)> bytes;
  std::memcpy(bytes.data(), &value, sizeof(T));
#pragma unroll
  for (std::size_t i = 0; i < sizeof(T); ++i) {
    reinterpret_cast<volatile unsigned char*>(address)[i] = bytes[i];
  }
}

/// Of any float type. Unlike load_as() it makes no call, which would serialise a kernel's wgmma.
__device__ __forceinline__ float load_float(const std::byte* address, DType dtype) {
  switch (dtype) {
    case DType::f16: return __half2float(load_unaligned<__half>(address));
    case DType::bf16: return __bfloat162float(load_unaligned<__nv_bfloat16>(address));
    case DType::f32: return load_unaligned<float>(address);
    default: return static_cast<float>(load_unaligned<double>(address));
  }
}

/// Not inlined: kernels that take any type would grow tenfold, and they wait on memory anyway.
template <class Value>
__device__ __noinline__ Value load_as(const std::byte* address, DType dtype) {
  const auto widen = [](float value) { return static_cast<Value>(value); };
  switch (dtype) {
    case DType::f16: return widen(__half2float(load_unaligned<__half>(address)));
    case DType::bf16: return widen(__bfloat162float(load_unaligned<__nv_bfloat16>(address)));
    case DType::f32: return widen(load_unaligned<float>(address));
    case DType::f64: return static_cast<Value>(load_unaligned<double>(address));
    case DType::e4m3: return widen(static_cast<float>(load_unaligned<__nv_fp8_e4m3>(address)));
    case DType::e5m2: return widen(static_cast<float>(load_unaligned<__nv_fp8_e5m2>(address)));
    case DType::i8: return static_cast<Value>(load_unaligned<std::int8_t>(address));
    case DType::i32: return static_cast<Value>(load_unaligned<std::int32_t>(address));
    default: return static_cast<Value>(load_unaligned<std::uint8_t>(address));
  }
}

template <class Value>
__device__ __noinline__ void store_as(std::byte* address, DType dtype, Value value) {
  const auto single = static_cast<float>(value);
  switch (dtype) {
    case DType::f16: return store_unaligned(address, __float2half_rn(single));
    case DType::bf16: return store_unaligned(address, __float2bfloat16_rn(single));
    case DType::f32: return store_unaligned(address, single);
    case DType::f64: return store_unaligned(address, static_cast<double>(value));
    default: return store_unaligned(address, static_cast<std::int32_t>(value));
  }
}

template <class Value, int Rank, class... Index>
__device__ Value load(const Strided<Rank>& array, Index... index) {
  return load_as<Value>(array.at(index...), array.dtype);
}

template <class Value, int Rank, class... Index>
__device__ void store(Value value, const Strided<Rank>& array, Index... index) {
  store_as(array.at(index...), array.dtype, value);
}

/// Whether a mask keeps an entry. An absent one keeps all.
template <int Rank, class... Index>
__device__ bool keeps(const Strided<Rank>& mask, Index... index) {
  return !mask || *mask.at(index...) != std::byte{0};
}

template <class T>
struct alignas(kVectorBytes) Vector {
  static constexpr int kSize = kVectorBytes / sizeof(T);
  T values[kSize];

  // Through uint4, since a copy of class-type elements would be split into narrow accesses.
  __device__ static Vector load(const T* address) {
    const uint4 bits = *reinterpret_cast<const uint4*>(address);
    Vector vector;
    std::memcpy(static_cast<void*>(&vector), &bits, sizeof(bits));
    return vector;
  }

  __device__ void store(T* address) const {
    uint4 bits;
    std::memcpy(&bits, this, sizeof(bits));
    *reinterpret_cast<uint4*>(address) = bits;
  }
};

}  // namespace kops::cuda
