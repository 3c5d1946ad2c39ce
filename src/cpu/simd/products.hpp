// The matrix product's microkernels, which matmul and attention share.
#pragma once

#include <cstdint>

#include "cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

// The sums, a row of b and an element of a must fit the registers: 16 on x86 before AVX-512,
// otherwise 32.
constexpr int kRegisterRows = 6;
constexpr int kRegisterVectors = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 2 : 4;

/// The arguments of Products::multiply that all its register tiles share.
template <class T>
struct Product {
  Tile<T> c;
  Operand<T> a, b;
  std::int64_t depth;
  bool accumulate;
};

/// Sums outer products into the `Rows` x `Vectors` register tile whose corner is (i, j).
template <int Rows, int Vectors, class T>
HWY_NOINLINE void multiply_in_registers(const Product<T>& product, std::int64_t i, std::int64_t j) {
  Vector<T> sums[Rows][Vectors];
  HWY_UNROLL(32)
  for (int n = 0; n < Rows * Vectors; ++n) {
    sums[n / Vectors][n % Vectors] = hn::Zero(Tag<T>());
  }

  const T* a = product.a.data + i * product.a.row_stride;
  const T* b = product.b.data + j;
  for (std::int64_t k = 0; k < product.depth; ++k) {
    Vector<T> b_row[Vectors];
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) {
      b_row[v] = read(b + k * product.b.row_stride + v * kLanes<T>);
    }
    HWY_UNROLL(8)
    for (int r = 0; r < Rows; ++r) {
      const Vector<T> a_element = splat(a[r * product.a.row_stride + k * product.a.col_stride]);
      HWY_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = hn::MulAdd(a_element, b_row[v], sums[r][v]);
      }
    }
  }

  // Copies, since the compiler must assume that vector stores change `product`.
  const Tile<T> c = product.c;
  const bool accumulate = product.accumulate;
  HWY_UNROLL(32)
  for (int n = 0; n < Rows * Vectors; ++n) {
    T* target = c.row(i + n / Vectors) + j + n % Vectors * kLanes<T>;
    const Vector<T> sum = sums[n / Vectors][n % Vectors];
    write(target, accumulate ? hn::Add(read(target), sum) : sum);
  }
}

/// Rows `i` onwards of one panel. What is left at the bottom goes to a shorter tile.
template <int Rows, int Vectors, class T>
HWY_INLINE void multiply_panel(const Product<T>& product, std::int64_t i, std::int64_t j) {
  for (; i + Rows <= product.c.rows; i += Rows) {
    multiply_in_registers<Rows, Vectors>(product, i, j);
  }
  if constexpr (Rows > 1) multiply_panel<Rows - 1, Vectors>(product, i, j);
}

/// Columns `j` onwards. What is left at the right goes to a narrower panel.
template <int Vectors, class T>
HWY_INLINE void multiply_panels(const Product<T>& product, std::int64_t j) {
  for (; j + (Vectors - 1) * kLanes<T> < product.c.cols; j += Vectors * kLanes<T>) {
    multiply_panel<kRegisterRows, Vectors>(product, 0, j);
  }
  if constexpr (Vectors > 1) multiply_panels<Vectors - 1>(product, j);
}

template <class T>
void multiply(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth, bool accumulate) {
  multiply_panels<kRegisterVectors>(Product<T>{c, a, b, depth, accumulate}, 0);
}

/// Adds to `c` the dot products of `a` with `Count` rows of `b`.
template <int Count, class T>
HWY_INLINE void add_dots_in_registers(T* c, const T* a, const T* b, std::int64_t b_stride,
                                      std::int64_t depth) {
  const Tag<T> d;
  Vector<T> sums[Count];
  HWY_UNROLL(8)
  for (int n = 0; n < Count; ++n) {
    sums[n] = hn::Zero(d);
  }
  for (std::int64_t k = 0; k < depth; k += kLanes<T>) {
    const Vector<T> a_part = read(a + k);
    HWY_UNROLL(8)
    for (int n = 0; n < Count; ++n) {
      sums[n] = hn::MulAdd(a_part, read(b + n * b_stride + k), sums[n]);
    }
  }
  HWY_UNROLL(8)
  for (int n = 0; n < Count; ++n) {
    // A vector addition, so that int32 may wrap.
    c[n] = hn::GetLane(hn::Add(splat(c[n]), hn::SumOfLanes(d, sums[n])));
  }
}

template <class T>
void add_dots(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth) {
  constexpr int kGroup = 8;
  for (std::int64_t i = 0; i < c.rows; ++i) {
    const T* a_row = a.data + i * a.row_stride;
    std::int64_t j = 0;
    for (; j + kGroup <= c.cols; j += kGroup) {
      add_dots_in_registers<kGroup>(c.row(i) + j, a_row, b.data + j * b.row_stride, b.row_stride,
                                    depth);
    }
    for (; j < c.cols; ++j) {
      add_dots_in_registers<1>(c.row(i) + j, a_row, b.data + j * b.row_stride, 0, depth);
    }
  }
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
