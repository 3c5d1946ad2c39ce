#pragma once

#include <kops/kops.h>

#include <cstdint>

namespace kops::ops {

inline double value_or(const kops_optional_f64& option, double otherwise) {
  return option.is_set != 0 ? option.value : otherwise;
}

inline std::int64_t value_or(const kops_optional_i64& option, std::int64_t otherwise) {
  return option.is_set != 0 ? option.value : otherwise;
}

}  // namespace kops::ops
