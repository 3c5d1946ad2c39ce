// The dot instructions, as steps of the microkernels in products.hpp. Each multiplies the 2 or 4
// narrow elements in a 32-bit word of `a` by those in a word of `b`, and adds them all to one sum.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/simd/products.hpp"
#include "cpu/simd/transfer.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

template <class Narrow, class V>
HWY_INLINE auto elements_of(V words) {
  return hn::BitCast(Tag<Narrow>(), words);
}

/// A step whose `b` has been packed into words.
template <class T, int Group>
struct DotStep : PlainStep<T> {
  static constexpr int kGroup = Group;
  /// The bits that packing flips in each word of `b`.
  static constexpr std::uint32_t kRightOffsets = 0;

  /// A vector of words from consecutive elements.
  static HWY_INLINE Vector<T> words(const std::byte* from) { return read_bytes(Tag<T>(), from); }
};

// Highway offers Arm's dot instructions only together, and only from g++ 13.2 on, so they are
// written out.

#if defined(KOPS_ARM_BFDOT)
struct Bf16Dot : DotStep<float, 2> {
  static HWY_INLINE Vector<float> add(Vector<float> a, Vector<float> b, Vector<float> sum) {
    asm(".arch_extension bf16\n\tbfdot %0.4s, %1.8h, %2.8h"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
};
#elif HWY_NATIVE_DOT_BF16
struct Bf16Dot : DotStep<float, 2> {
  static HWY_INLINE Vector<float> add(Vector<float> a, Vector<float> b, Vector<float> sum) {
    // Only the emulation needs a second sum.
    Vector<float> unused = sum;
    return hn::ReorderWidenMulAccumulate(Tag<float>(), elements_of<hwy::bfloat16_t>(a),
                                         elements_of<hwy::bfloat16_t>(b), sum, unused);
  }
};
#else
using Bf16Dot = PlainStep<float>;
#endif

using Words = Vector<std::int32_t>;

#if defined(KOPS_ARM_SDOT)
struct Int8Dot : DotStep<std::int32_t, 4> {
  static HWY_INLINE Words add(Words a, Words b, Words sum) {
#ifndef __ARM_FEATURE_DOTPROD
    // The assembler takes this extension only on top of Armv8.2.
    asm(".arch armv8.2-a+fp16+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
#else
    return hn::SumOfMulQuadAccumulate(Tag<std::int32_t>(), elements_of<std::int8_t>(a),
                                      elements_of<std::int8_t>(b), sum);
#endif
  }
};
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
/// The instruction takes one operand unsigned, so `b` is stored plus 128. The word after each row
/// of `a` holds what that adds to the row's sums, negated, and they start from it.
struct Int8Dot : DotStep<std::int32_t, 4> {
  static constexpr std::uint32_t kRightOffsets = 0x80808080;

  static HWY_INLINE Words start(const std::int32_t* row_end) { return splat(*row_end); }
  static HWY_INLINE Words add(Words a, Words b, Words sum) {
    return hn::SumOfMulQuadAccumulate(Tag<std::int32_t>(), elements_of<std::uint8_t>(b),
                                      elements_of<std::int8_t>(a), sum);
  }
};
#elif HWY_ARCH_X86
/// Pairs of int16, since the older instruction for bytes saturates.
struct Int8Dot : DotStep<std::int32_t, 2> {
  static HWY_INLINE Words words(const std::byte* from) {
    const Tag<std::int16_t> d16;
    const auto bytes = read_bytes(hn::Rebind<std::int8_t, Tag<std::int16_t>>(), from);
    return elements_of<std::int32_t>(hn::PromoteTo(d16, bytes));
  }
  static HWY_INLINE Words add(Words a, Words b, Words sum) {
    const Words products = hn::WidenMulPairwiseAdd(
        Tag<std::int32_t>(), elements_of<std::int16_t>(a), elements_of<std::int16_t>(b));
    return in_one_register(hn::Add(sum, products));
  }
};
#else
using Int8Dot = PlainStep<std::int32_t>;
#endif

/// The dot instruction whose sums are T, and the type of its elements.
template <class T>
using Dot = std::conditional_t<std::is_integral_v<T>, Int8Dot, Bf16Dot>;
template <class T>
constexpr DType kNarrowType = std::is_integral_v<T> ? DType::i8 : DType::bf16;
template <class T>
constexpr bool kHasDot = sizeof(T) == 4 && Dot<T>::kGroup > 1;

template <class T>
HWY_INLINE Vector<T> with_offsets(Vector<T> words) {
  return hn::Xor(words, elements_of<T>(splat(Dot<T>::kRightOffsets)));
}

/// The same instruction for a `b` that is contiguous along k and has not been packed.
template <class T>
struct UnpackedDot : Dot<T> {
  static constexpr std::int64_t kRightBytes = Dot<T>::kGroup * size_of(kNarrowType<T>);

  static HWY_INLINE Vector<T> right(const std::byte* b) {
    return with_offsets<T>(Dot<T>::words(b));
  }
};

/// Puts `Group` vectors of widened elements into one of words, the first in the lowest bits.
template <int Group, class T>
HWY_INLINE Vector<std::uint32_t> join_words(const Vector<T> (&elements)[Group]) {
  constexpr int kBits = 32 / Group;
  // A bf16 is the top of its float, and an integer the bottom of its int32.
  constexpr int kFrom = std::is_integral_v<T> ? 0 : 32 - kBits;
  const auto field = splat<std::uint32_t>((1U << kBits) - 1);
  auto words = splat<std::uint32_t>(0);
  HWY_UNROLL(4)
  for (int n = 0; n < Group; ++n) {
    const auto bits = hn::ShiftRight<kFrom>(elements_of<std::uint32_t>(elements[n]));
    words = hn::Or(words, hn::ShiftLeftSame(hn::And(bits, field), n * kBits));
  }
  return words;
}

/// The words of a row that `load` has filled, from column `j` on.
template <class T>
HWY_INLINE Vector<T> words_of_widened(const T* row, std::int64_t j, std::int64_t cols) {
  constexpr int kGroup = Dot<T>::kGroup;
  Vector<T> elements[kGroup];
  HWY_UNROLL(4)
  for (int n = 0; n < kGroup; ++n, j += kLanes<T>) {
    elements[n] = j < cols ? read(row + j) : hn::Zero(Tag<T>());
  }
  // Deals them out, so that vector n holds elements n, n + kGroup, and so on.
  HWY_UNROLL(2)
  for (int ways = 1; ways < kGroup; ways *= 2) {
    Vector<T> next[kGroup];
    HWY_UNROLL(2)
    for (int n = 0; n < kGroup / 2; ++n) {
      next[n] = hn::ConcatEven(Tag<T>(), elements[2 * n + 1], elements[2 * n]);
      next[n + kGroup / 2] = hn::ConcatOdd(Tag<T>(), elements[2 * n + 1], elements[2 * n]);
    }
    HWY_UNROLL(4)
    for (int n = 0; n < kGroup; ++n) {
      elements[n] = next[n];
    }
  }
  return elements_of<T>(join_words<kGroup, T>(elements));
}

/// The words of a contiguous row of a caller's tensor, from column `j` on.
template <class T>
HWY_INLINE Vector<T> words_of_narrow(const std::byte* row, std::int64_t j, std::int64_t cols) {
  constexpr int kSize = size_of(kNarrowType<T>);
  constexpr int kCount = Dot<T>::kGroup * kLanes<T>;
  if (j + kCount <= cols) return Dot<T>::words(row + j * kSize);
  return Dot<T>::words(gather<kSize, kCount>(row + j * kSize, kSize, cols - j).data());
}

template <class T>
void pack_left(Tile<T> to, const Strided<2>& from) {
  using Step = Dot<T>;
  const bool is_contiguous = from.stride[1] == 1;
  if (!is_contiguous) load(to, from);
  const Vector<T> offsets = elements_of<T>(splat(Step::kRightOffsets));
  for (std::int64_t i = 0; i < to.rows; ++i) {
    T* row = to.row(i);
    const std::byte* source = from.at(i);
    Vector<T> excess = hn::Zero(Tag<T>());
    for (std::int64_t j = 0; j < to.cols; j += Step::kGroup * kLanes<T>) {
      const Vector<T> words = is_contiguous ? words_of_narrow<T>(source, j, to.cols)
                                            : words_of_widened(row, j, to.cols);
      write(row + j / Step::kGroup, words);
      if constexpr (Step::kRightOffsets != 0) excess = Step::add(words, offsets, excess);
    }
    if constexpr (Step::kRightOffsets != 0) {
      row[ceil_div<std::int64_t>(to.cols, Step::kGroup)] = -hn::ReduceSum(Tag<T>(), excess);
    }
  }
}

/// Contiguous columns already lie in words, so it is words that are transposed.
template <class T>
void pack_right_columns(Tile<T> to, const Strided<2>& from) {
  constexpr int kGroup = Dot<T>::kGroup;
  constexpr std::int64_t kSize = size_of(kNarrowType<T>);
  alignas(kLineBytes) std::array<T, kLanes<T> * kLanes<T>> square;
  for (std::int64_t j = 0; j < to.cols; j += kLanes<T>) {
    const std::int64_t cols = std::min(kLanes<T>, to.cols - j);
    for (std::int64_t i = 0; i < to.rows; i += kGroup * kLanes<T>) {
      for (std::int64_t n = 0; n < cols; ++n) {
        const std::byte* column = from.data + (j + n) * from.stride[1] * kSize;
        write(&square[n * kLanes<T>], with_offsets<T>(words_of_narrow<T>(column, i, to.rows)));
      }
      const std::int64_t words = ceil_div<std::int64_t>(to.rows - i, kGroup);
      transpose_square<T>({to.row(i / kGroup) + j, words, cols, to.stride}, square.data(),
                          kLanes<T>);
    }
  }
}

template <class T>
void pack_right(Tile<T> to, const Strided<2>& from) {
  if (from.stride[0] == 1 && from.stride[1] != 1) return pack_right_columns(to, from);
  constexpr int kGroup = Dot<T>::kGroup;
  constexpr std::int64_t kSize = size_of(kNarrowType<T>);
  const std::byte* const first = from.data;
  const std::int64_t row_step = from.stride[0] * kSize, step = from.stride[1] * kSize;
  for (std::int64_t i = 0; i < to.rows; i += kGroup) {
    for (std::int64_t j = 0; j < to.cols; j += kLanes<T>) {
      Vector<T> elements[kGroup];
      HWY_UNROLL(4)
      for (int n = 0; n < kGroup; ++n) {
        elements[n] = i + n < to.rows
                          ? decode_some<kNarrowType<T>, T>(first + (i + n) * row_step + j * step,
                                                           step, to.cols - j)
                          : hn::Zero(Tag<T>());
      }
      write(to.row(i / kGroup) + j,
            with_offsets<T>(elements_of<T>(join_words<kGroup, T>(elements))));
    }
  }
}

template <class T>
void add_unpacked_dots(Tile<T> c, Operand<T> a, const Strided<2>& b, std::int64_t depth) {
  add_dot_tiles<UnpackedDot<T>>(product_of(c, a, b, depth));
}

template <class T>
constexpr Dots<T> dots() {
  if constexpr (kHasDot<T>) {
    return {.group = Dot<T>::kGroup,
            .pack_left = pack_left<T>,
            .pack_right = pack_right<T>,
            .multiply = multiply<T, Dot<T>>,
            .add_columns = add_unpacked_dots<T>};
  } else {
    return {};
  }
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
