// Rounds tiles of float to bf16, and joins neighbours into the words that Dots::multiply takes.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cpu/simd/convert.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

#if HWY_NATIVE_DOT_BF16 || defined(KOPS_ARM_BFDOT)
/// All of `first`, and then all of `second`.
HWY_INLINE Vector<std::uint16_t> round_both(Vector<float> first, Vector<float> second) {
#if HWY_NATIVE_DOT_BF16
  return hn::BitCast(Tag<std::uint16_t>(),
                     hn::OrderedDemote2To(Tag<hwy::bfloat16_t>(), first, second));
#else
  return hn::Combine(Tag<std::uint16_t>(), round_to_bf16(second), round_to_bf16(first));
#endif
}

inline void join_rows(Tile<float> to, Tile<float> from) {
  const Tag<std::uint16_t> halves;
  const auto place = hn::Iota(halves, 0);
  const auto is_odd = hn::And(place, splat<std::uint16_t>(1));
  const auto alternately = hn::IndicesFromVec(
      halves, hn::MulAdd(is_odd, splat<std::uint16_t>(kLanes<float>), hn::ShiftRight<1>(place)));
  for (std::int64_t i = 0; i < from.rows; i += 2) {
    const bool has_odd = i + 1 < from.rows;
    for (std::int64_t j = 0; j < from.cols; j += kLanes<float>) {
      const auto both =
          round_both(read(from.row(i) + j), has_odd ? read(from.row(i + 1) + j) : splat(0.0F));
      write(to.row(i / 2) + j, hn::BitCast(Tag<float>(), hn::TableLookupLanes(both, alternately)));
    }
  }
}

inline void join_columns(Tile<float> to, Tile<float> from) {
  const Tag<float> d;
  constexpr std::int64_t kStep = 2 * kLanes<float>;
  const std::int64_t whole = from.cols - from.cols % kStep;
  const std::int64_t rest = from.cols - whole;
  for (std::int64_t i = 0; i < from.rows; ++i) {
    const float* row = from.row(i);
    for (std::int64_t j = 0; j < whole; j += kStep) {
      const auto both = round_both(read(row + j), read(row + j + kLanes<float>));
      write(to.row(i) + j / 2, hn::BitCast(d, both));
    }
    if (rest == 0) continue;
    const Vector<float> second =
        rest > kLanes<float> ? hn::LoadN(d, row + whole + kLanes<float>, rest - kLanes<float>)
                             : splat(0.0F);
    const auto both = round_both(hn::LoadN(d, row + whole, rest), second);
    write(to.row(i) + whole / 2, hn::BitCast(d, both));
  }
}
#endif

template <class T>
constexpr Bf16Words<T> bf16_words() {
#if HWY_NATIVE_DOT_BF16 || defined(KOPS_ARM_BFDOT)
  if constexpr (std::is_same_v<T, float>) return {join_rows, join_columns};
#endif
  return {};
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
