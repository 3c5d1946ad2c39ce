// wgmma on 8-bit values: D[64, N] (+)= A[64, 32] B[32, N], from shared tiles whose rows run along
// the summed axis. The order of use is that of wgmma.cuh.
#pragma once

#include <cuda_fp8.h>

#include "cuda/ptx/wgmma.cuh"

namespace kops::cuda::ptx {

/// int8 sums into int, and wraps. fp8 sums into float, but keeps only about 14 bits.
template <class A, class B, int N>
struct Wgmma8Bit;

// clang-format off
#define KOPS_8_AS(kind, i) kind(d[i]), kind(d[i + 1]), kind(d[i + 2]), kind(d[i + 3]), \
                           kind(d[i + 4]), kind(d[i + 5]), kind(d[i + 6]), kind(d[i + 7])
#define KOPS_32_FROM(kind, i) KOPS_8_AS(kind, i), KOPS_8_AS(kind, i + 8), \
                              KOPS_8_AS(kind, i + 16), KOPS_8_AS(kind, i + 24)
#define KOPS_32_AS(kind) KOPS_32_FROM(kind, 0)
#define KOPS_64_AS(kind) KOPS_32_AS(kind), KOPS_32_FROM(kind, 32)
#define KOPS_128_AS(kind) KOPS_64_AS(kind), KOPS_32_FROM(kind, 64), KOPS_32_FROM(kind, 96)

// o0 to o2 number the operands that follow the accumulators. o0 is also their count.
#define KOPS_WGMMA_8BIT_OF(A, B, Sum, kind, types, signs, N, o0, o1, o2)                           \
  template <>                                                                                      \
  struct Wgmma8Bit<A, B, N> {                                                                      \
    __device__ __forceinline__ static void from_shared(                                            \
        Sum (&d)[o0], std::uint64_t a, std::uint64_t b, bool accumulate) {                         \
      asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #o2 ", 0;\n"                           \
                   "wgmma.mma_async.sync.aligned.m64n" #N "k32." types                             \
                   " {" KOPS_NAMES_##o0 "}, %" #o0 ", %" #o1 ", keep" signs "; }"                  \
                   : KOPS_##o0##_AS(kind)                                                          \
                   : "l"(a), "l"(b), "r"(int{accumulate}));                                        \
    }                                                                                              \
  }

#define KOPS_WGMMA_FP8(a, b, ...)                                                                  \
  KOPS_WGMMA_8BIT_OF(__nv_fp8_##a, __nv_fp8_##b, float, "+f", "f32." #a "." #b, ", 1, 1",          \
                     __VA_ARGS__)

#define KOPS_WGMMA_8BIT(...)                                                                       \
  KOPS_WGMMA_8BIT_OF(std::int8_t, std::int8_t, int, "+r", "s32.s8.s8", "", __VA_ARGS__);           \
  KOPS_WGMMA_FP8(e4m3, e4m3, __VA_ARGS__);                                                         \
  KOPS_WGMMA_FP8(e4m3, e5m2, __VA_ARGS__);                                                         \
  KOPS_WGMMA_FP8(e5m2, e4m3, __VA_ARGS__);                                                         \
  KOPS_WGMMA_FP8(e5m2, e5m2, __VA_ARGS__)
// clang-format on

KOPS_WGMMA_8BIT(64, 32, 33, 34);
KOPS_WGMMA_8BIT(128, 64, 65, 66);
KOPS_WGMMA_8BIT(256, 128, 129, 130);

}  // namespace kops::cuda::ptx
