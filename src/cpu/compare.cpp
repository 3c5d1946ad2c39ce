#include "cpu/compare.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cpu/host.hpp"

namespace kops::cpu {
namespace {

constexpr std::int64_t kChunk = 512;

/// Elements `begin` to `begin + count` of a contiguous array.
std::array<double, kChunk> read_chunk(DType dtype, const std::byte* array, std::int64_t begin,
                                      std::int64_t count) {
  std::array<double, kChunk> values{};
  const Strided<2> row{const_cast<std::byte*>(array), dtype, {0, 1}, true};
  simd<double>().load({values.data(), 1, count, 0}, row.shifted(begin));
  return values;
}

double distance(double value, double reference) {
  if (value == reference || (std::isnan(value) && std::isnan(reference))) return 0;
  const double difference = std::abs(value - reference);
  return std::isnan(difference) ? std::numeric_limits<double>::infinity() : difference;
}

}  // namespace

Difference compare(DType dtype, const std::byte* values, const std::byte* reference,
                   std::int64_t count) {
  Difference result;
  for (std::int64_t begin = 0; begin < count; begin += kChunk) {
    const std::int64_t size = std::min(kChunk, count - begin);
    const auto got = read_chunk(dtype, values, begin, size);
    const auto expected = read_chunk(dtype, reference, begin, size);
    for (std::int64_t i = 0; i < size; ++i) {
      result.error = std::max(result.error, distance(got[i], expected[i]));
      if (std::isfinite(expected[i])) {
        result.magnitude = std::max(result.magnitude, std::abs(expected[i]));
      }
    }
  }
  return result;
}

}  // namespace kops::cpu
