// The self-test's own conversions between f64 and the bytes of each element type.
#pragma once

#include <cstddef>
#include <vector>

#include "core/dtype.hpp"
#include "info/matrix.hpp"

namespace kops::info {

/// The values must be finite, and within the type's range.
std::vector<std::byte> encode(const Matrix& values, DType dtype);
/// For the types that results have. An infinity becomes NaN.
Matrix decode(const std::vector<std::byte>& bytes, DType dtype);

}  // namespace kops::info
