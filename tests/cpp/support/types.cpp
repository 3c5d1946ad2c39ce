#include "support/types.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace kops_test {
namespace {

struct Format {
  const char* name;
  /// Spelled as a number, because older DLPack headers lack some of the names.
  std::uint8_t dlpack_code;
  std::uint8_t bits;
  int fraction_bits = 0;
  int min_exponent = 0;
  double largest = 0;
};

constexpr std::array<Format, 11> kFormats{{
    {"f16", 2, 16, 10, -14, 65504},
    {"bf16", 4, 16, 7, -126, 0x1.fep127},
    {"f32", 2, 32, 23, -126},
    {"f64", 2, 64, 52, -1022},
    {"e4m3", 10, 8, 3, -6, 448},
    {"e5m2", 12, 8, 2, -14, 57344},
    {"i8", 0, 8},
    {"i32", 0, 32},
    {"i64", 0, 64},
    {"u8", 1, 8},
    {"bool", 6, 8},
}};

const Format& format_of(Type type) {
  return kFormats[static_cast<std::size_t>(type)];
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// The exponent that `value` has in `format`, where subnormals share the lowest one.
int exponent_in(const Format& format, double value) {
  const int exponent = static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7ff) - 1023;
  return std::max(exponent, format.min_exponent);
}

double round_narrow(const Format& format, double value) {
  if (std::abs(value) > 2 * format.largest) return std::copysign(kInfinity, value);
  if (std::isnan(value)) return value;
  // Adding a large number pushes the unwanted bits off the end, and the hardware rounds.
  const double shifter = 1.5 * power_of_two(exponent_in(format, value) + 52 - format.fraction_bits);
  const double rounded = (value + shifter) - shifter;
  return std::abs(rounded) > format.largest ? std::copysign(kInfinity, value) : rounded;
}

std::uint32_t encode_finite(const Format& format, double magnitude) {
  const int exponent = exponent_in(format, magnitude);
  // The significand's leading one carries into the exponent field.
  const double significand = magnitude * power_of_two(format.fraction_bits - exponent);
  return ((exponent - format.min_exponent) << format.fraction_bits) +
         static_cast<std::uint32_t>(significand);
}

std::uint32_t encode(const Format& format, double value) {
  const std::uint32_t sign_bit = 1U << (format.bits - 1);
  if (std::isnan(value)) return sign_bit - 1;
  const double magnitude = std::abs(round_narrow(format, value));
  const std::uint32_t code = std::isinf(magnitude) ? encode_finite(format, format.largest) + 1
                                                   : encode_finite(format, magnitude);
  return value < 0 ? code | sign_bit : code;
}

double decode(const Format& format, std::uint32_t code) {
  const std::uint32_t sign_bit = 1U << (format.bits - 1);
  const std::uint32_t leading_one = 1U << format.fraction_bits;
  const std::uint32_t fraction = code & (leading_one - 1);
  const int field = static_cast<int>((code & (sign_bit - 1)) >> format.fraction_bits);
  const int exponent = std::max(field - 1, 0) + format.min_exponent;
  double magnitude = (field == 0 ? fraction : fraction + leading_one) *
                     power_of_two(exponent - format.fraction_bits);
  if (magnitude > format.largest) magnitude = fraction == 0 ? kInfinity : kNan;
  return (code & sign_bit) != 0 ? -magnitude : magnitude;
}

template <class Stored, class Value>
void write(std::byte* address, Value value) {
  const auto stored = static_cast<Stored>(value);
  std::memcpy(address, &stored, sizeof(stored));
}

template <class Stored>
Stored read(const std::byte* address) {
  Stored stored{};
  std::memcpy(&stored, address, sizeof(stored));
  return stored;
}

}  // namespace

const char* name_of(Type type) {
  return format_of(type).name;
}

DLDataType dlpack_type(Type type) {
  return {format_of(type).dlpack_code, format_of(type).bits, 1};
}

std::int64_t size_of(Type type) {
  return format_of(type).bits / 8;
}

bool is_float(Type type) {
  return format_of(type).fraction_bits > 0;
}

bool is_fp8(Type type) {
  return type == Type::e4m3 || type == Type::e5m2;
}

double epsilon(Type type) {
  return is_float(type) ? power_of_two(-format_of(type).fraction_bits) : 0;
}

double smallest_normal(Type type) {
  return is_float(type) ? power_of_two(format_of(type).min_exponent) : 0;
}

double round_to(Type type, double value) {
  if (type == Type::f64) return value;
  if (type == Type::f32) return static_cast<float>(value);
  return is_float(type) ? round_narrow(format_of(type), value) : std::nearbyint(value);
}

void store(Type type, std::byte* address, double value) {
  switch (type) {
    case Type::f16:
    case Type::bf16: return write<std::uint16_t>(address, encode(format_of(type), value));
    case Type::e4m3:
    case Type::e5m2: return write<std::uint8_t>(address, encode(format_of(type), value));
    case Type::f32: return write<float>(address, value);
    case Type::f64: return write<double>(address, value);
    case Type::i8: return write<std::int8_t>(address, value);
    case Type::i32: return write<std::int32_t>(address, value);
    case Type::i64: return write<std::int64_t>(address, value);
    case Type::u8:
    case Type::boolean: return write<std::uint8_t>(address, value);
  }
}

double load(Type type, const std::byte* address) {
  switch (type) {
    case Type::f16:
    case Type::bf16: return decode(format_of(type), read<std::uint16_t>(address));
    case Type::e4m3:
    case Type::e5m2: return decode(format_of(type), read<std::uint8_t>(address));
    case Type::f32: return read<float>(address);
    case Type::f64: return read<double>(address);
    case Type::i8: return read<std::int8_t>(address);
    case Type::i32: return read<std::int32_t>(address);
    case Type::i64: return static_cast<double>(read<std::int64_t>(address));
    case Type::u8:
    case Type::boolean: break;
  }
  return read<std::uint8_t>(address);
}

}  // namespace kops_test
