// The microkernels of products.hpp for a `b` that is read where it lies, in the caller's type.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cpu/simd/products.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

/// Calls function(step) with the step that widens `dtype` to T.
template <class T, class Function>
HWY_INLINE void with_widening_step(DType dtype, const Function& function) {
  if constexpr (std::is_same_v<T, float>) {
    if (dtype == DType::f16) return function(PlainStep<T, DType::f16>());
    if (dtype == DType::bf16) return function(PlainStep<T, DType::bf16>());
  }
  function(PlainStep<T, std::is_integral_v<T> ? DType::i8 : kDTypeOf<T>>());
}

/// For one row of `c` and kRowStreams rows of `b`. Each of those has a load instruction of its own,
/// whose steady stride the processor's prefetcher follows.
template <class Step, class T>
HWY_NOINLINE void add_streams_to_row(const Product<T>& product) {
  Vector<T> factors[kRowStreams];
  HWY_UNROLL(8)
  for (int stream = 0; stream < kRowStreams; ++stream) {
    factors[stream] = splat(product.a.data[stream * product.a.col_stride]);
  }
  T* const c = product.c.row(0);
  const std::int64_t cols = product.c.cols, b_stride = product.b_stride;
  const std::byte* b = product.b;
  for (std::int64_t j = 0; j < cols; j += kLanes<T>, b += kLanes<T> * Step::kRightBytes) {
    Vector<T> sum = hn::Zero(Tag<T>());
    HWY_UNROLL(8)
    for (int stream = 0; stream < kRowStreams; ++stream) {
      sum = Step::add(factors[stream], Step::right(b + stream * b_stride), sum);
    }
    write(c + j, hn::Add(read(c + j), sum));
  }
}

/// Many rows of `c` pause between one line of a stream and the next. With AVX2's narrow tiles, the
/// processor's prefetcher then loses track of the streams.
template <class Step, class T>
HWY_INLINE void prefetch_streams(const Product<T>& product, std::int64_t j) {
  constexpr std::int64_t kBytesAhead = 4 * kLineBytes;
  if (kRegisterVectors > 2 || product.c.rows <= kTallRows) return;
  const std::byte* b = product.b + j * Step::kRightBytes + kBytesAhead;
  for (std::int64_t stream = 0; stream < product.depth; ++stream) {
    __builtin_prefetch(b + stream * product.b_stride, /*write=*/0, /*locality=*/2);
  }
}

template <class T>
void add_rows(Tile<T> c, Operand<T> a, const Strided<2>& b, std::int64_t depth) {
  const Product<T> product = product_of(c, a, b, depth);
  with_widening_step<T>(b.dtype, [&]<class Step>(Step) HWY_ATTR {
    if (c.rows == 1 && depth == kRowStreams) return add_streams_to_row<Step>(product);
    for (std::int64_t j = 0; j < c.cols; j += kRegisterVectors * kLanes<T>) {
      prefetch_streams<Step>(product, j);
      multiply_panel<kRegisterRows, kRegisterVectors, Step>(product, 0, j);
    }
  });
}

template <class T>
void add_columns(Tile<T> c, Operand<T> a, const Strided<2>& b, std::int64_t depth) {
  const Product<T> product = product_of(c, a, b, depth);
  with_widening_step<T>(b.dtype, [&]<class Step>(Step) HWY_ATTR { add_dot_tiles<Step>(product); });
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
