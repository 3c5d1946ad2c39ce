// wgmma of every input type: D[64, N] (+)= A B, 32 bytes deep, with N a power of two from 16 to
// 256. The rules of wgmma.cuh apply.
#pragma once

#include <cstdint>

#include "core/dtype.hpp"
#include "cuda/ptx/wgmma.cuh"

namespace kops::cuda::ptx {

/// from_shared(): A and B are descriptors of shared tiles. Only 16-bit types can sum along rows.
/// f32 stands for tf32. int8 sums into int, and wraps. fp8 keeps only about 14 bits of its sums.
template <DType kA, DType kB, int N>
struct TypedWgmma;

/// d += A B, where A is the fragment that mma_tf32() takes, and B sums along its columns.
template <int N>
__device__ void wgmma_tf32(float (&d)[N / 2], const std::uint32_t (&a)[4], std::uint64_t b);

// clang-format off
// o0 to o4 number the operands that follow the accumulators. o0 is also their count.
#define KOPS_TYPED_OF_TYPES(A, B, Sum, kind, types, options, N, o0, o1, o2)                        \
  template <>                                                                                      \
  struct TypedWgmma<DType::A, DType::B, N> {                                                       \
    template <Sums kA = Sums::columns, Sums kB = Sums::columns>                                    \
    __device__ __forceinline__ static void from_shared(                                            \
        Sum (&d)[o0], std::uint64_t a, std::uint64_t b, bool accumulate) {                         \
      asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #o2 ", 0;\n"                           \
                   "wgmma.mma_async.sync.aligned.m64n" #N types                                    \
                   " {" KOPS_NAMES_##o0 "}, %" #o0 ", %" #o1 ", keep" options "; }"                \
                   : KOPS_SUMS_##o0(kind)                                                          \
                   : "l"(a), "l"(b), "r"(int{accumulate}),                                         \
                     "n"(static_cast<int>(kA)), "n"(static_cast<int>(kB)));                        \
    }                                                                                              \
  }

#define KOPS_TYPED_HALF(type, N, o0, o1, o2, o3, o4)                                               \
  KOPS_TYPED_OF_TYPES(type, type, float, "+f", "k16.f32." #type "." #type,                         \
                       ", 1, 1, %" #o3 ", %" #o4, N, o0, o1, o2)
#define KOPS_TYPED_FP8(A, B, N, o0, o1, o2)                                                        \
  KOPS_TYPED_OF_TYPES(A, B, float, "+f", "k32.f32." #A "." #B, ", 1, 1", N, o0, o1, o2)

#define KOPS_TYPED(N, o0, o1, o2, o3, o4)                                                          \
  template <>                                                                                      \
  __device__ __forceinline__ void wgmma_tf32<N>(                                                   \
      float (&d)[o0], const std::uint32_t (&a)[4], std::uint64_t b) {                              \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k8.f32.tf32.tf32 {" KOPS_NAMES_##o0       \
                 "}, {%" #o0 ", %" #o1 ", %" #o2 ", %" #o3 "}, %" #o4 ", 1, 1, 1;"                 \
                 : KOPS_SUMS_##o0("+f")                                                            \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                            \
  }                                                                                                \
  KOPS_TYPED_HALF(f16, N, o0, o1, o2, o3, o4);                                                     \
  KOPS_TYPED_HALF(bf16, N, o0, o1, o2, o3, o4);                                                    \
  KOPS_TYPED_FP8(e4m3, e4m3, N, o0, o1, o2);                                                       \
  KOPS_TYPED_FP8(e4m3, e5m2, N, o0, o1, o2);                                                       \
  KOPS_TYPED_FP8(e5m2, e4m3, N, o0, o1, o2);                                                       \
  KOPS_TYPED_FP8(e5m2, e5m2, N, o0, o1, o2);                                                       \
  KOPS_TYPED_OF_TYPES(f32, f32, float, "+f", "k8.f32.tf32.tf32", ", 1, 1", N, o0, o1, o2);         \
  KOPS_TYPED_OF_TYPES(i8, i8, int, "+r", "k32.s32.s8.s8", "", N, o0, o1, o2)
// clang-format on

KOPS_TYPED(16, 8, 9, 10, 11, 12);
KOPS_TYPED(32, 16, 17, 18, 19, 20);
KOPS_TYPED(64, 32, 33, 34, 35, 36);
KOPS_TYPED(128, 64, 65, 66, 67, 68);
KOPS_TYPED(256, 128, 129, 130, 131, 132);

}  // namespace kops::cuda::ptx
