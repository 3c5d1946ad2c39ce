// One vector of any element type, at any alignment, to and from the type that sums run in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

/// Goes through bytes, since `from` need not be aligned to the lane type.
template <class D>
HWY_INLINE hn::Vec<D> read_bytes(D d, const std::byte* from) {
  const hn::Repartition<std::uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
}

template <class V>
HWY_INLINE void write_bytes(std::byte* to, V values) {
  const hn::Repartition<std::uint8_t, hn::DFromV<V>> bytes;
  hn::StoreU(hn::BitCast(bytes, values), bytes, reinterpret_cast<std::uint8_t*>(to));
}

/// Both fp8 types fit inside f16.
template <DType Type, class D>
HWY_INLINE hn::Vec<D> decode_fp8(D d, const std::byte* from) {
  const hn::Rebind<std::uint16_t, D> d16;
  const hn::Rebind<hwy::float16_t, D> half;
  const auto bits =
      hn::ShiftLeft<8>(hn::PromoteTo(d16, read_bytes(hn::Rebind<std::uint8_t, D>(), from)));
  if constexpr (Type == DType::e5m2) {
    return hn::PromoteTo(d, hn::BitCast(half, bits));
  } else {
    // Moved down a bit, the magnitude reads as an f16 whose exponent is 8 too small.
    const auto sign = hn::Set(d16, 0x8000);
    const auto magnitude = hn::ShiftRight<1>(hn::AndNot(sign, bits));
    const auto nan = hn::VecFromMask(d16, hn::Eq(magnitude, hn::Set(d16, 0x3F80)));
    const auto scaled_down = hn::Or(hn::Or(magnitude, nan), hn::And(sign, bits));
    return hn::Mul(hn::PromoteTo(d, hn::BitCast(half, scaled_down)), hn::Set(d, 256.0F));
  }
}

template <DType Type, class D>
HWY_INLINE hn::Vec<D> decode(D d, const std::byte* from) {
  using T = hn::TFromD<D>;
  const hn::Rebind<std::int32_t, D> d32;
  if constexpr (Type == kDTypeOf<T>) {
    return read_bytes(d, from);
  } else if constexpr (std::is_same_v<T, double> && Type == DType::i32) {
    return hn::PromoteTo(d, read_bytes(d32, from));
  } else if constexpr (std::is_same_v<T, double>) {
    return hn::PromoteTo(d, decode<Type>(hn::Rebind<float, D>(), from));
  } else if constexpr (Type == DType::f16) {
    return hn::PromoteTo(d, read_bytes(hn::Rebind<hwy::float16_t, D>(), from));
  } else if constexpr (Type == DType::bf16) {
    return hn::PromoteTo(d, read_bytes(hn::Rebind<hwy::bfloat16_t, D>(), from));
  } else if constexpr (is_fp8(Type)) {
    return decode_fp8<Type>(d, from);
  } else if constexpr (Type == DType::i8) {
    return hn::PromoteTo(d, read_bytes(hn::Rebind<std::int8_t, D>(), from));
  } else if constexpr (Type == DType::i32) {
    return hn::ConvertTo(d, read_bytes(d32, from));
  } else {
    static_assert(Type == DType::u8);
    return hn::ConvertTo(d, hn::PromoteTo(d32, read_bytes(hn::Rebind<std::uint8_t, D>(), from)));
  }
}

/// Rounds to nearest even, which Highway's own conversion does not promise.
HWY_INLINE auto round_to_bf16(Vector<float> values) {
  const Tag<std::uint32_t> d32;
  const auto bits = hn::BitCast(d32, values);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(d32, 1));
  const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(d32, 0x7FFF)));
  // Rounding could carry a NaN into an infinity or a zero.
  const auto nan = hn::RebindMask(d32, hn::IsNaN(values));
  const auto result = hn::IfThenElse(nan, hn::Set(d32, 0x7FC00000), rounded);
  return hn::TruncateTo(hn::Rebind<std::uint16_t, Tag<float>>(), hn::ShiftRight<16>(result));
}

template <DType Type, class V>
HWY_INLINE void encode(std::byte* to, V values) {
  if constexpr (Type == DType::f16) {
    write_bytes(to, hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<float>>(), values));
  } else if constexpr (Type == DType::bf16) {
    write_bytes(to, round_to_bf16(values));
  } else {
    static_assert(Type == kDTypeOf<hn::TFromV<V>>);
    write_bytes(to, values);
  }
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
