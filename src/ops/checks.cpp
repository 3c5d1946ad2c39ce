#include "ops/checks.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace kops::ops {

void require_float(const Tensor& tensor) {
  if (is_float(tensor.dtype)) return;
  unsupported(tensor.name, ": expected type f16, bf16, f32 or f64, got ", tensor.dtype);
}

void expect_dtype(const Tensor& tensor, std::initializer_list<DType> allowed) {
  if (!tensor || std::find(allowed.begin(), allowed.end(), tensor.dtype) != allowed.end()) return;
  invalid(tensor.name, ": expected type ", join(allowed, " or "), ", got ", tensor.dtype);
}

void expect_same_dtype(const Tensor& tensor, const Tensor& model) {
  if (!tensor || tensor.dtype == model.dtype) return;
  invalid(tensor.name, ": expected type ", model.dtype, " like ", model.name, ", got ",
          tensor.dtype);
}

void expect_bias_dtype(const Tensor& bias, DType result) {
  if (result == DType::f32) {
    expect_dtype(bias, {DType::f32});
  } else {
    expect_dtype(bias, {result, DType::f32});
  }
}

void expect_mask_dtype(const Tensor& mask) {
  expect_dtype(mask, {DType::boolean, DType::u8});
}

void expect_index_dtype(const Tensor& indices) {
  expect_dtype(indices, {DType::i32, DType::i64});
}

void expect_shape(const Tensor& tensor, const Dims& shape, const char* meaning) {
  if (!tensor || tensor.shape == shape) return;
  invalid(tensor.name, ": expected shape ", shape, " (", meaning, "), got ", tensor.shape);
}

std::optional<Dims> broadcast_shapes(const Dims& left, const Dims& right) {
  const bool left_longer = left.size() >= right.size();
  Dims result = left_longer ? left : right;
  const Dims& shorter = left_longer ? right : left;
  for (int axis = -shorter.size(); axis < 0; ++axis) {
    if (result[axis] == 1) {
      result[axis] = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != result[axis]) {
      return std::nullopt;
    }
  }
  return result;
}

Dims broadcast_strides(const Tensor& tensor, const Dims& shape) {
  bool fits = tensor.rank() <= shape.size();
  Dims strides;
  for (int axis = -shape.size(); axis < 0; ++axis) {
    const bool repeated = -axis > tensor.rank() || tensor.shape[axis] == 1;
    fits = fits && (repeated || tensor.shape[axis] == shape[axis]);
    strides.push_back(repeated ? 0 : tensor.strides[axis]);
  }
  if (!fits) {
    invalid(tensor.name, ": expected a shape that broadcasts to ", shape, ", got ", tensor.shape);
  }
  return strides;
}

}  // namespace kops::ops
