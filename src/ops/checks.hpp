// Checks of types and shapes that the operations share. Each passes an absent tensor.
#pragma once

#include <initializer_list>
#include <optional>

#include "core/tensor.hpp"

namespace kops::ops {

/// For an operation's first input, where another type is UNSUPPORTED rather than a mistake.
void require_float(const Tensor& tensor);

void expect_dtype(const Tensor& tensor, std::initializer_list<DType> allowed);
void expect_same_dtype(const Tensor& tensor, const Tensor& model);
/// A bias has the result's type, or f32.
void expect_bias_dtype(const Tensor& bias, DType result);
void expect_mask_dtype(const Tensor& mask);
void expect_index_dtype(const Tensor& indices);

/// `meaning` explains the shape, as in "[B, H, Sq]".
void expect_shape(const Tensor& tensor, const Dims& shape, const char* meaning);

/// The common shape under NumPy's rules, if there is one.
std::optional<Dims> broadcast_shapes(const Dims& left, const Dims& right);

/// The strides with which a tensor covers `shape`: all zero when it is absent.
Dims broadcast_strides(const Tensor& tensor, const Dims& shape);

}  // namespace kops::ops
