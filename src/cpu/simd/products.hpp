// The matrix product's microkernels, which matmul, attention and the sparse products share.
//
// `multiply` sums outer products into a register tile of 6 rows by 2 or 4 vectors. `add_dots` is
// for operands that are both contiguous along k. A Step says how either reads `b` and multiplies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/simd/convert.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

// The sums, a row of b and an element of a must fit the registers: 16 on x86 before AVX-512,
// otherwise 32.
constexpr int kRegisterRows = 6;
constexpr int kRegisterVectors = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 2 : 4;
/// A tile of half the width or less is taller, since it takes 8 sums to hide their latency.
constexpr int kTallRows = 8;

/// From this depth on a panel of `b` comes from the L2 cache and `c` from further away, so the full
/// tile prefetches both.
constexpr std::int64_t kPrefetchDepth = 192;

/// Without this, GCC on x86 keeps each integer sum twice, once for each type that the intrinsics
/// cast it to, and spills them.
template <class V>
HWY_INLINE V in_one_register(V sum) {
#if HWY_ARCH_X86 && HWY_COMPILER_GCC_ACTUAL
  if constexpr (std::is_integral_v<hn::TFromV<V>>) asm("" : "+v"(sum.raw));
#endif
  return sum;
}

/// One step along k, for a vector of sums, with a `b` of type `Right` that is widened in registers.
/// dots.hpp has steps that take several elements at once.
template <class T, DType Right = kDTypeOf<T>>
struct PlainStep {
  /// The elements in each lane of an operand.
  static constexpr int kGroup = 1;
  /// The bytes of `b` behind each lane.
  static constexpr std::int64_t kRightBytes = size_of(Right);

  static HWY_INLINE Vector<T> right(const std::byte* b) { return decode<Right>(Tag<T>(), b); }
  static HWY_INLINE Vector<T> start(const T* /*row_end*/) { return hn::Zero(Tag<T>()); }
  static HWY_INLINE Vector<T> add(Vector<T> a, Vector<T> b, Vector<T> sum) {
    return in_one_register(hn::MulAdd(a, b, sum));
  }
};

/// The arguments that all the register tiles of a product share.
template <class T>
struct Product {
  Tile<T> c;
  Operand<T> a;
  const std::byte* b;
  /// In bytes.
  std::int64_t b_stride;
  /// Counts the elements of `a`, which are words for a dot instruction.
  std::int64_t depth;
  bool accumulate;
};

template <class T>
Product<T> product_of(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth, bool accumulate) {
  const auto* bytes = reinterpret_cast<const std::byte*>(b.data);
  return {c, a, bytes, b.row_stride * std::int64_t{sizeof(T)}, depth, accumulate};
}

template <class T>
Product<T> product_of(Tile<T> c, Operand<T> a, const Strided<2>& b, std::int64_t depth) {
  return {c, a, b.data, b.stride[0] * size_of(b.dtype), depth, true};
}

template <int Bytes>
HWY_INLINE void prefetch(const void* first) {
  HWY_UNROLL(4)
  for (int offset = 0; offset < Bytes; offset += kLineBytes) {
    __builtin_prefetch(static_cast<const std::byte*>(first) + offset);
  }
}

template <bool Accumulate, int Rows, int Vectors, class T>
HWY_INLINE void write_sums(T* c, std::int64_t stride, const Vector<T> (&sums)[Rows][Vectors]) {
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r, c += stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) {
      T* target = c + v * kLanes<T>;
      write(target, Accumulate ? hn::Add(read(target), sums[r][v]) : sums[r][v]);
    }
  }
}

/// Sums outer products into the `Rows` x `Vectors` register tile whose corner is (i, j).
template <int Rows, int Vectors, class Step, bool Prefetch = false, class T>
HWY_NOINLINE void multiply_in_registers(const Product<T>& product, std::int64_t i, std::int64_t j) {
  constexpr int kRowBytes = Vectors * kLanes<T> * sizeof(T);
  constexpr int kRowsAhead = 1024 / kRowBytes;
  const auto [a_start, a_stride, a_step] = product.a;
  const std::int64_t b_stride = product.b_stride;
  const T* a = a_start + i * a_stride;
  const std::byte* b = product.b + j * Step::kRightBytes;
  T* c = product.c.row(i) + j;

  Vector<T> sums[Rows][Vectors];
  HWY_UNROLL(8)
  for (int r = 0; r < Rows; ++r) {
    if constexpr (Prefetch) prefetch<kRowBytes>(c + r * product.c.stride);
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = Step::start(a + r * a_stride + product.depth);
    }
  }

#if HWY_TARGET == HWY_AVX2
  HWY_UNROLL(4)  // With only 12 multiply-adds a step, the loop's own instructions show.
#endif
  for (std::int64_t k = product.depth; k > 0; --k, a += a_step, b += b_stride) {
    if constexpr (Prefetch) prefetch<kRowBytes>(b + kRowsAhead * b_stride);
    Vector<T> b_row[Vectors];
    HWY_UNROLL(4)
    for (int v = 0; v < Vectors; ++v) {
      b_row[v] = Step::right(b + v * kLanes<T> * Step::kRightBytes);
    }
    HWY_UNROLL(8)
    for (int r = 0; r < Rows; ++r) {
      const Vector<T> a_element = splat(a[r * a_stride]);
      HWY_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = Step::add(a_element, b_row[v], sums[r][v]);
      }
    }
  }

  if (product.accumulate) {
    write_sums<true, Rows, Vectors>(c, product.c.stride, sums);
  } else {
    write_sums<false, Rows, Vectors>(c, product.c.stride, sums);
  }
}

/// Rows `i` onwards of one panel. What is left at the bottom goes to a shorter tile.
template <int Rows, int Vectors, class Step, class T>
HWY_INLINE void multiply_panel(const Product<T>& product, std::int64_t i, std::int64_t j) {
  for (; i + Rows <= product.c.rows; i += Rows) {
    multiply_in_registers<Rows, Vectors, Step>(product, i, j);
  }
  if constexpr (Rows > 1) {
    multiply_panel<std::min(Rows - 1, kRegisterRows), Vectors, Step>(product, i, j);
  }
}

/// Columns `j` onwards. What is left at the right goes to a narrower panel.
template <int Vectors, class Step, class T>
HWY_INLINE void multiply_panels(const Product<T>& product, std::int64_t j) {
  constexpr int kRows = 2 * Vectors <= kRegisterVectors ? kTallRows : kRegisterRows;
  for (; j + (Vectors - 1) * kLanes<T> < product.c.cols; j += Vectors * kLanes<T>) {
    std::int64_t i = 0;
    if constexpr (Vectors == kRegisterVectors) {
      for (; product.depth >= kPrefetchDepth && i + kRows <= product.c.rows; i += kRows) {
        multiply_in_registers<kRows, Vectors, Step, true>(product, i, j);
      }
    }
    multiply_panel<kRows, Vectors, Step>(product, i, j);
  }
  if constexpr (Vectors > 1) multiply_panels<Vectors - 1, Step>(product, j);
}

template <class T, class Step = PlainStep<T>>
void multiply(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth, bool accumulate) {
  multiply_panels<kRegisterVectors, Step>(product_of(c, a, b, depth, accumulate), 0);
}

/// Adds the dot products of `Rows` rows of `a` from `i` on with `Cols` rows of `b`, which lie
/// `spacing` apart from `j` on.
template <int Rows, int Cols, class Step, class T>
HWY_NOINLINE void add_dots_in_registers(const Product<T>& product, std::int64_t i, std::int64_t j,
                                        std::int64_t spacing) {
  const Tag<T> d;
  Vector<T> sums[Rows][Cols];
  HWY_UNROLL(32)
  for (int n = 0; n < Rows * Cols; ++n) {
    sums[n / Cols][n % Cols] = hn::Zero(d);
  }

  const std::int64_t a_stride = product.a.row_stride, b_stride = product.b_stride * spacing;
  const std::int64_t depth = product.depth;
  const T* a = product.a.data + i * a_stride;
  const std::byte* b = product.b + j * product.b_stride;
  for (std::int64_t k = 0; k < depth; k += kLanes<T>) {
    Vector<T> a_parts[Rows];
    HWY_UNROLL(4)
    for (int r = 0; r < Rows; ++r) {
      a_parts[r] = read(a + r * a_stride + k);
    }
    HWY_UNROLL(4)
    for (int n = 0; n < Cols; ++n) {
      const Vector<T> b_part = Step::right(b + n * b_stride + k * Step::kRightBytes);
      HWY_UNROLL(4)
      for (int r = 0; r < Rows; ++r) {
        sums[r][n] = Step::add(a_parts[r], b_part, sums[r][n]);
      }
    }
  }

  const Tile<T> c = product.c;
  HWY_UNROLL(32)
  for (int n = 0; n < Rows * Cols; ++n) {
    const int r = n / Cols;
    T& target = c.row(i + r)[j + n % Cols * spacing];
    // Vector additions, so that int32 may wrap.
    Vector<T> sum = hn::Add(splat(target), hn::SumOfLanes(d, sums[r][n % Cols]));
    if constexpr (Step::kGroup > 1) sum = hn::Add(sum, Step::start(a + r * a_stride + depth));
    target = hn::GetLane(sum);
  }
}

/// Rows `i` onwards of `Cols` columns.
template <int Rows, int Cols, class Step, class T>
HWY_INLINE void add_dot_columns(const Product<T>& product, std::int64_t i, std::int64_t j,
                                std::int64_t spacing) {
  for (; i + Rows <= product.c.rows; i += Rows) {
    add_dots_in_registers<Rows, Cols, Step>(product, i, j, spacing);
  }
  if constexpr (Rows > 1) add_dot_columns<Rows - 1, Cols, Step>(product, i, j, spacing);
}

/// A tile takes one row from each quarter of `b`, which so arrives as four long streams.
template <class Step, class T>
void add_dot_tiles(const Product<T>& product) {
  const std::int64_t spacing = product.c.cols / kDotColumns;
  for (std::int64_t j = 0; j < spacing; ++j) {
    add_dot_columns<kRegisterVectors, kDotColumns, Step>(product, 0, j, spacing);
  }
  for (std::int64_t j = spacing * kDotColumns; j < product.c.cols; ++j) {
    add_dot_columns<kRegisterVectors, 1, Step>(product, 0, j, 0);
  }
}

template <class T>
void add_dots(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth) {
  add_dot_tiles<PlainStep<T>>(product_of(c, a, b, depth, true));
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
