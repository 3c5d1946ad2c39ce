// Element types, converted by the tests' own code so that the library cannot vouch for itself.
#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace kops_test {

enum class Type : std::uint8_t { f16, bf16, f32, f64, e4m3, e5m2, i8, i32, i64, u8, boolean };

inline constexpr std::array kFloatTypes{Type::f16, Type::bf16, Type::f32, Type::f64};
inline constexpr std::array kHalfTypes{Type::f16, Type::bf16};

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

const char* name_of(Type type);
DLDataType dlpack_type(Type type);
std::int64_t size_of(Type type);
bool is_float(Type type);
bool is_fp8(Type type);

/// The gap between 1 and the next value; zero for integers.
double epsilon(Type type);
double smallest_normal(Type type);

/// The nearest value of `type`, ties to even.
double round_to(Type type, double value);

// Both work at any alignment.
void store(Type type, std::byte* address, double value);
double load(Type type, const std::byte* address);

}  // namespace kops_test
