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

/// Drops the lowest `Bits` bits of each integer, rounding to nearest even.
template <int Bits, class V>
HWY_INLINE V round_off(V integers) {
  const hn::DFromV<V> d;
  const V odd = hn::And(hn::ShiftRight<Bits>(integers), hn::Set(d, 1));
  const V almost_half = hn::Set(d, (1 << (Bits - 1)) - 1);
  return hn::ShiftRight<Bits>(hn::Add(integers, hn::Add(almost_half, odd)));
}

#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
template <class D, class Bits>
HWY_INLINE hn::Vec<D> widen_f16(D d, Bits bits) {
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
}

HWY_INLINE auto round_to_f16(Vector<float> values) {
  return hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<float>>(), values);
}
#else
// The processor has no f16 instructions, and Highway's emulation loses infinities and NaN.

constexpr std::int32_t kF16Infinity = 0x7C00;
/// The difference between the two exponent biases, in an f32's exponent field.
constexpr std::int32_t kF16Rebias = (127 - 15) << 23;

template <class D, class Bits>
HWY_INLINE hn::Vec<D> widen_f16(D d, Bits bits) {
  const hn::RebindToSigned<D> d32;
  const auto wide = hn::PromoteTo(d32, bits);
  const auto magnitude = hn::And(wide, hn::Set(d32, 0x7FFF));
  const auto normal = hn::Add(hn::ShiftLeft<13>(magnitude), hn::Set(d32, kF16Rebias));
  const auto not_finite = hn::Add(normal, hn::Set(d32, kF16Rebias));
  const auto subnormal = hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F));

  auto result = hn::IfThenElse(hn::Lt(magnitude, hn::Set(d32, kF16Infinity)), normal, not_finite);
  result =
      hn::IfThenElse(hn::Lt(magnitude, hn::Set(d32, 0x400)), hn::BitCast(d32, subnormal), result);
  return hn::CopySignToAbs(hn::BitCast(d, result), hn::BitCast(d, hn::ShiftLeft<16>(wide)));
}

HWY_INLINE auto round_to_f16(Vector<float> values) {
  const Tag<std::int32_t> d32;
  const auto bits_of = [&](Vector<float> x) HWY_ATTR { return hn::BitCast(d32, x); };
  const auto where = [&](auto condition) HWY_ATTR { return hn::RebindMask(d32, condition); };
  const Vector<float> magnitude = hn::Abs(values);
  const auto normal = round_off<13>(hn::Sub(bits_of(magnitude), hn::Set(d32, kF16Rebias)));
  // An ulp of 0.5 is the spacing of subnormal f16, so the addition does the rounding.
  const auto subnormal = hn::Sub(bits_of(hn::Add(magnitude, splat(0.5F))), bits_of(splat(0.5F)));

  auto result = hn::Min(normal, hn::Set(d32, kF16Infinity));
  result = hn::IfThenElse(where(hn::Lt(magnitude, splat(0x1p-14F))), subnormal, result);
  result = hn::IfThenElse(where(hn::IsNaN(values)), hn::Set(d32, 0x7E00), result);
  const auto sign = hn::And(hn::ShiftRight<16>(bits_of(values)), hn::Set(d32, 0x8000));
  return hn::DemoteTo(hn::Rebind<std::uint16_t, Tag<float>>(), hn::Or(result, sign));
}
#endif

/// Both fp8 types fit inside f16.
template <DType Type, class D>
HWY_INLINE hn::Vec<D> decode_fp8(D d, const std::byte* from) {
  const hn::Rebind<std::uint16_t, D> d16;
  const auto bits =
      hn::ShiftLeft<8>(hn::PromoteTo(d16, read_bytes(hn::Rebind<std::uint8_t, D>(), from)));
  if constexpr (Type == DType::e5m2) {
    return widen_f16(d, bits);
  } else {
    // Moved down a bit, the magnitude reads as an f16 whose exponent is 8 too small.
    const auto sign = hn::Set(d16, 0x8000);
    const auto magnitude = hn::ShiftRight<1>(hn::AndNot(sign, bits));
    const auto nan = hn::VecFromMask(d16, hn::Eq(magnitude, hn::Set(d16, 0x3F80)));
    const auto scaled_down = hn::Or(hn::Or(magnitude, nan), hn::And(sign, bits));
    return hn::Mul(widen_f16(d, scaled_down), hn::Set(d, 256.0F));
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
    return widen_f16(d, read_bytes(hn::Rebind<std::uint16_t, D>(), from));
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
  const auto rounded = round_off<16>(hn::BitCast(d32, values));
  // Rounding could carry a NaN into an infinity or a zero.
  const auto nan = hn::RebindMask(d32, hn::IsNaN(values));
  const auto result = hn::IfThenElse(nan, hn::Set(d32, 0x7FC0), rounded);
  return hn::TruncateTo(hn::Rebind<std::uint16_t, Tag<float>>(), result);
}

template <DType Type, class V>
HWY_INLINE void encode(std::byte* to, V values) {
  if constexpr (Type == DType::f16) {
    write_bytes(to, round_to_f16(values));
  } else if constexpr (Type == DType::bf16) {
    write_bytes(to, round_to_bf16(values));
  } else {
    static_assert(Type == kDTypeOf<hn::TFromV<V>>);
    write_bytes(to, values);
  }
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
