// mma.sync on f32 values rounded to tf32, for any GPU from Ampere on.
#pragma once

#include <cstdint>

namespace kops::cuda::ptx {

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
