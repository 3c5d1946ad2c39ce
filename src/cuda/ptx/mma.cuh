// mma.sync, the tensor-core instruction of one warp, and the moves of its fragments.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "cuda/ptx/registers.cuh"

namespace kops::cuda::ptx {

/// Loads four 8 x 8 matrices of 16-bit values. Lane l names row l % 8 of matrix l / 8.
template <bool kTransposed>
__device__ __forceinline__ void load_matrices(std::uint32_t (&pairs)[4], const void* row) {
  const std::uint32_t address = shared_address(row);
  if constexpr (kTransposed) {  // NOLINT(bugprone-branch-clone): it does not compare asm text
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  }
}

/// The reverse, on Hopper.
__device__ __forceinline__ void store_matrices(void* row, const std::uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(shared_address(row)), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]),
                 "r"(pairs[3])
               : "memory");
}

/// d[16, 8] += a[16, 16] b[16, 8], where `d` is four consecutive values of an Accumulator.
template <class T>
__device__ __forceinline__ void mma(float* d, const std::uint32_t (&a)[4], std::uint32_t b_low,
                                    std::uint32_t b_high) {
#define KOPS_MMA(type)                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (std::is_same_v<T, __half>) {  // NOLINT(bugprone-branch-clone)
    KOPS_MMA("f16");
  } else {
    KOPS_MMA("bf16");
  }
#undef KOPS_MMA
}

/// d[16, 8] += a[16, 32] b[32, 8]. Byte for byte the fragments are those of mma().
__device__ __forceinline__ void mma_int8(int* d, const std::uint32_t (&a)[4], std::uint32_t b_low,
                                         std::uint32_t b_high) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
}

/// The bits of an f32, rounded to the nearest tf32. Left alone, the tensor core would truncate
/// them, which shrinks every product.
__device__ __forceinline__ std::uint32_t round_to_tf32(std::uint32_t bits) {
  std::uint32_t rounded = 0;
#if __CUDA_ARCH__ >= 900  // one instruction, where the other takes three
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
#endif
  return rounded;
}

/// d[16, 8] += a[16, 8] b[8, 8], where `d` is four consecutive values of an Accumulator.
///
/// With g = lane / 4 and t = lane % 4, `a` holds (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4),
/// and b's halves are (t, g) and (t + 4, g). Byte for byte these are the fragments of a 16-bit
/// mma(), so load_matrices<false>() reads them from lines that run along the sum.
__device__ __forceinline__ void mma_tf32(float* d, const std::uint32_t (&a)[4], std::uint32_t b_low,
                                         std::uint32_t b_high) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
}

}  // namespace kops::cuda::ptx
