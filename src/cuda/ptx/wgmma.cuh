// wgmma: a warpgroup's asynchronous D[64, N] (+)= A[64, 16] B[16, N], f16 or bf16 into f32.
//
// The order of use is fence, products, commit, wait. Until the wait, neither the registers nor the
// shared memory of a product may be touched.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

namespace kops::cuda::ptx {

__device__ __forceinline__ void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until only the newest `kPending` committed groups may still run.
template <int kPending>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// The axis of a row-major shared tile along which a product sums.
enum class Sums : std::uint8_t { columns, rows };

/// from_shared(): A and B are descriptors of shared tiles.
/// from_registers(): A is a fragment, and the product sums along B's rows.
template <class T, int N>
struct Wgmma;

// Inline PTX cannot loop over operands, so macros spell out the N / 2 accumulators.
// clang-format off
#define KOPS_NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define KOPS_NAMES_16 KOPS_NAMES_8 \
  ", %8, %9, %10, %11, %12, %13, %14, %15"
#define KOPS_NAMES_32 KOPS_NAMES_16 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define KOPS_NAMES_40 KOPS_NAMES_32 \
  ", %32, %33, %34, %35, %36, %37, %38, %39"
#define KOPS_NAMES_48 KOPS_NAMES_40 \
  ", %40, %41, %42, %43, %44, %45, %46, %47"
#define KOPS_NAMES_56 KOPS_NAMES_48 \
  ", %48, %49, %50, %51, %52, %53, %54, %55"
#define KOPS_NAMES_64 KOPS_NAMES_56 \
  ", %56, %57, %58, %59, %60, %61, %62, %63"
#define KOPS_NAMES_80 KOPS_NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define KOPS_NAMES_88 KOPS_NAMES_80 \
  ", %80, %81, %82, %83, %84, %85, %86, %87"
#define KOPS_NAMES_96 KOPS_NAMES_88 \
  ", %88, %89, %90, %91, %92, %93, %94, %95"
#define KOPS_NAMES_128 KOPS_NAMES_96 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

// `kind` is the constraint: "+f" or "+r".
#define KOPS_EIGHT(kind, i) kind(d[i]), kind(d[i + 1]), kind(d[i + 2]), kind(d[i + 3]), \
  kind(d[i + 4]), kind(d[i + 5]), kind(d[i + 6]), kind(d[i + 7])
#define KOPS_SUMS_8(kind) KOPS_EIGHT(kind, 0)
#define KOPS_SUMS_16(kind) KOPS_SUMS_8(kind), KOPS_EIGHT(kind, 8)
#define KOPS_SUMS_32(kind) KOPS_SUMS_16(kind), KOPS_EIGHT(kind, 16), KOPS_EIGHT(kind, 24)
#define KOPS_SUMS_40(kind) KOPS_SUMS_32(kind), KOPS_EIGHT(kind, 32)
#define KOPS_SUMS_48(kind) KOPS_SUMS_40(kind), KOPS_EIGHT(kind, 40)
#define KOPS_SUMS_56(kind) KOPS_SUMS_48(kind), KOPS_EIGHT(kind, 48)
#define KOPS_SUMS_64(kind) KOPS_SUMS_56(kind), KOPS_EIGHT(kind, 56)
#define KOPS_SUMS_80(kind) KOPS_SUMS_64(kind), KOPS_EIGHT(kind, 64), KOPS_EIGHT(kind, 72)
#define KOPS_SUMS_88(kind) KOPS_SUMS_80(kind), KOPS_EIGHT(kind, 80)
#define KOPS_SUMS_96(kind) KOPS_SUMS_88(kind), KOPS_EIGHT(kind, 88)
#define KOPS_SUMS_128(kind) KOPS_SUMS_96(kind), KOPS_EIGHT(kind, 96), KOPS_EIGHT(kind, 104), \
  KOPS_EIGHT(kind, 112), KOPS_EIGHT(kind, 120)

// o0 to o5 number the operands that follow the accumulators. o0 is also their count.
#define KOPS_WGMMA_OF_TYPE(T, type, N, o0, o1, o2, o3, o4, o5)                                     \
  template <>                                                                                      \
  struct Wgmma<T, N> {                                                                             \
    template <Sums kA = Sums::columns, Sums kB = Sums::columns>                                    \
    __device__ __forceinline__ static void from_shared(                                            \
        float (&d)[o0], std::uint64_t a, std::uint64_t b, bool accumulate) {                       \
      asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #o2 ", 0;\n"                           \
                   "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." type "." type                 \
                   " {" KOPS_NAMES_##o0 "}, %" #o0 ", %" #o1                                       \
                   ", keep, 1, 1, %" #o3 ", %" #o4 "; }"                                           \
                   : KOPS_SUMS_##o0("+f")                                                          \
                   : "l"(a), "l"(b), "r"(int{accumulate}),                                         \
                     "n"(static_cast<int>(kA)), "n"(static_cast<int>(kB)));                        \
    }                                                                                              \
    __device__ __forceinline__ static void from_registers(                                         \
        float (&d)[o0], const std::uint32_t (&a)[4], std::uint64_t b, bool accumulate) {           \
      asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #o5 ", 0;\n"                           \
                   "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." type "." type                 \
                   " {" KOPS_NAMES_##o0 "}, {%" #o0 ", %" #o1 ", %" #o2 ", %" #o3 "}, %" #o4       \
                   ", keep, 1, 1, 1; }"                                                            \
                   : KOPS_SUMS_##o0("+f")                                                          \
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{accumulate}));    \
    }                                                                                              \
  }

#define KOPS_WGMMA(N, o0, o1, o2, o3, o4, o5)                                                      \
  KOPS_WGMMA_OF_TYPE(__half, "f16", N, o0, o1, o2, o3, o4, o5);                                    \
  KOPS_WGMMA_OF_TYPE(__nv_bfloat16, "bf16", N, o0, o1, o2, o3, o4, o5)
// clang-format on

KOPS_WGMMA(32, 16, 17, 18, 19, 20, 21);
KOPS_WGMMA(64, 32, 33, 34, 35, 36, 37);
KOPS_WGMMA(80, 40, 41, 42, 43, 44, 45);
KOPS_WGMMA(96, 48, 49, 50, 51, 52, 53);
KOPS_WGMMA(112, 56, 57, 58, 59, 60, 61);
KOPS_WGMMA(128, 64, 65, 66, 67, 68, 69);
KOPS_WGMMA(160, 80, 81, 82, 83, 84, 85);
KOPS_WGMMA(176, 88, 89, 90, 91, 92, 93);
KOPS_WGMMA(192, 96, 97, 98, 99, 100, 101);
KOPS_WGMMA(256, 128, 129, 130, 131, 132, 133);

}  // namespace kops::cuda::ptx
