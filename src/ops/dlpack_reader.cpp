#include "ops/dlpack_reader.hpp"

#include <cmath>

#include "core/error.hpp"

namespace kops::ops {
namespace {

/// Beyond any address space, and small enough that sums of a few offsets cannot overflow.
constexpr double kSizeLimit = 0x1p58;

DType read_dtype(const char* name, DLDataType given) {
  struct Known {
    std::uint8_t code;
    DType dtype;
  };
  static constexpr auto kKnown = std::to_array<Known>({
      {kDLFloat, DType::f16},
      {kDLBfloat, DType::bf16},
      {kDLFloat, DType::f32},
      {kDLFloat, DType::f64},
      {kDLInt, DType::i32},
      {kDLInt, DType::i64},
      {kDLInt, DType::i8},
      {kDLUInt, DType::u8},
      {kBoolCode, DType::boolean},
      {kE4m3fnCode, DType::e4m3},
      {kE5m2Code, DType::e5m2},
  });
  for (const auto& [code, dtype] : kKnown) {
    if (given.code == code && given.bits == 8 * size_of(dtype) && given.lanes == 1) return dtype;
  }
  std::string names;
  for (const Known& known : kKnown) {
    names += concat(names.empty() ? "" : ", ", known.dtype);
  }
  unsupported(name, ": expected one of the types ", names, ", got DLPack code ", given.code,
              " with ", given.bits, " bits and ", given.lanes, " lanes");
}

Dims read_shape(const char* name, const DLTensor& given) {
  if (given.ndim < 0) invalid(name, ".ndim: expected 0 or more, got ", given.ndim);
  if (given.ndim > kMaxRank) {
    unsupported(name, ".ndim: expected at most ", kMaxRank, " axes, got ", given.ndim);
  }
  if (given.ndim > 0 && given.shape == nullptr) {
    invalid(name, ".shape: expected ", given.ndim, " extents, got NULL");
  }

  const Dims shape(given.shape, given.shape + given.ndim);
  double count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) invalid(name, ".shape: expected no negative extent, got ", shape);
    count *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  if (count > kSizeLimit) invalid(name, ".shape: expected at most 2^58 elements, got ", shape);
  return shape;
}

Dims read_strides(const DLTensor& given, const Tensor& tensor) {
  Dims strides = tensor.shape;
  const bool empty = tensor.empty();
  std::int64_t compact = 1;
  double reach = 0;
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    const std::int64_t extent = tensor.shape[axis];
    const std::int64_t stride = given.strides != nullptr ? given.strides[axis] : compact;
    // Producers put anything on an axis that is never stepped along.
    strides[axis] = empty || extent == 1 ? 0 : stride;
    reach += std::abs(static_cast<double>(strides[axis])) * static_cast<double>(extent - 1);
    compact *= extent;
  }
  if (reach * size_of(tensor.dtype) > kSizeLimit) {
    invalid(tensor.name, ".strides: expected a reach of at most 2^58 bytes, got ", strides,
            " for shape ", tensor.shape);
  }
  return strides;
}

}  // namespace

Tensor read_tensor(const char* name, const DLTensor& given) {
  Tensor tensor;
  tensor.name = name;
  tensor.dtype = read_dtype(name, given.dtype);
  tensor.shape = read_shape(name, given);
  tensor.strides = read_strides(given, tensor);
  if (given.data != nullptr) tensor.data = static_cast<std::byte*>(given.data) + given.byte_offset;
  return tensor;
}

}  // namespace kops::ops
