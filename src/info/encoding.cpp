#include "info/encoding.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace kops::info {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is a word's first bytes");

/// A binary float of up to 32 bits.
struct Format {
  explicit Format(DType dtype)
      : fraction_bits(fraction_bits_of(dtype)),
        sign_bit(8 * size_of(dtype) - 1),
        max_field((1 << (sign_bit - fraction_bits)) - 1),
        min_exponent(1 - max_field / 2) {}

  static int fraction_bits_of(DType dtype) {
    switch (dtype) {
      case DType::f16: return 10;
      case DType::bf16: return 7;
      case DType::e4m3: return 3;
      case DType::e5m2: return 2;
      default: return 23;
    }
  }

  int fraction_bits, sign_bit, max_field, min_exponent;
};

std::uint64_t to_bits(double value, DType dtype) {
  if (dtype == DType::f64) return std::bit_cast<std::uint64_t>(value);
  if (dtype == DType::i8 || dtype == DType::i32) return std::llround(value);
  const Format format(dtype);
  const int exponent = std::max(std::ilogb(value), format.min_exponent);
  // The leading one adds to the exponent's field, so subnormals and carries need no case.
  const std::uint64_t significand =
      std::llround(std::ldexp(std::abs(value), format.fraction_bits - exponent));
  const auto field = static_cast<std::uint64_t>(exponent - format.min_exponent);
  const std::uint64_t sign = value < 0 ? 1 : 0;
  return sign << format.sign_bit | ((field << format.fraction_bits) + significand);
}

double from_bits(std::uint64_t bits, DType dtype) {
  if (dtype == DType::f64) return std::bit_cast<double>(bits);
  if (dtype == DType::i32) return static_cast<std::int32_t>(bits);
  const Format format(dtype);
  const int field = static_cast<int>(bits >> format.fraction_bits) & format.max_field;
  if (field == format.max_field) return std::numeric_limits<double>::quiet_NaN();
  const std::uint64_t one = std::uint64_t{1} << format.fraction_bits;
  const auto significand = static_cast<double>(bits % one + (field == 0 ? 0 : one));
  const int exponent = std::max(field - 1, 0) + format.min_exponent - format.fraction_bits;
  return std::ldexp(bits >> format.sign_bit == 0 ? significand : -significand, exponent);
}

}  // namespace

std::vector<std::byte> encode(const Matrix& values, DType dtype) {
  const std::size_t size = size_of(dtype);
  std::vector<std::byte> bytes(values.size() * size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t bits = to_bits(values[i], dtype);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

Matrix decode(const std::vector<std::byte>& bytes, DType dtype) {
  const std::size_t size = size_of(dtype);
  Matrix values(bytes.size() / size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    values[i] = from_bits(bits, dtype);
  }
  return values;
}

}  // namespace kops::info
