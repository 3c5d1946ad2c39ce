// The element types that kops knows.
#pragma once

#include <cstdint>

#include "core/portable.hpp"

namespace kops {

enum class DType : std::uint8_t { f16, bf16, f32, f64, e4m3, e5m2, i8, i32, i64, u8, boolean };

KOPS_HOST_DEVICE constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::f64:
    case DType::i64: return 8;
    case DType::f32:
    case DType::i32: return 4;
    case DType::f16:
    case DType::bf16: return 2;
    default: return 1;
  }
}

constexpr bool is_half(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16;
}

/// The four types that every operation takes.
constexpr bool is_float(DType dtype) {
  return is_half(dtype) || dtype == DType::f32 || dtype == DType::f64;
}

constexpr bool is_fp8(DType dtype) {
  return dtype == DType::e4m3 || dtype == DType::e5m2;
}

/// The type in which products of `input` are summed.
constexpr DType accumulator_type(DType input) {
  if (input == DType::i8) return DType::i32;
  return input == DType::f64 ? DType::f64 : DType::f32;
}

/// These names appear in cache keys, so they never change.
constexpr const char* to_string(DType dtype) {
  switch (dtype) {
    case DType::f16: return "f16";
    case DType::bf16: return "bf16";
    case DType::f32: return "f32";
    case DType::f64: return "f64";
    case DType::e4m3: return "e4m3fn";
    case DType::e5m2: return "e5m2";
    case DType::i8: return "int8";
    case DType::i32: return "int32";
    case DType::i64: return "int64";
    case DType::u8: return "uint8";
    case DType::boolean: return "bool";
  }
  return "unknown";
}

}  // namespace kops
