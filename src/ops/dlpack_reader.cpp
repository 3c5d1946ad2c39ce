#include "ops/dlpack_reader.hpp"

#include <cmath>
#include <functional>
#include <numeric>
#include <span>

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

void check_rank(const char* name, const DLTensor& given) {
  if (given.ndim < 0) invalid(name, ".ndim: expected 0 or more, got ", given.ndim);
  if (given.ndim > kMaxRank) {
    unsupported(name, ".ndim: expected at most ", kMaxRank, " axes, got ", given.ndim);
  }
  if (given.ndim > 0 && given.shape == nullptr) {
    invalid(name, ".shape: expected ", given.ndim, " extents, got NULL");
  }
}

void read_shape(const DLTensor& given, Tensor& tensor) {
  bool negative = false;
  double count = 1;
  for (const std::int64_t extent : std::span(given.shape, given.ndim)) {
    tensor.shape.push_back(extent);
    negative = negative || extent < 0;
    count *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  if (negative) invalid(tensor.name, ".shape: expected no negative extent, got ", tensor.shape);
  if (count > kSizeLimit) {
    invalid(tensor.name, ".shape: expected at most 2^58 elements, got ", tensor.shape);
  }
}

std::int64_t compact_stride(const Dims& shape, int axis) {
  return std::reduce(shape.begin() + axis + 1, shape.end(), std::int64_t{1}, std::multiplies());
}

void read_strides(const DLTensor& given, Tensor& tensor) {
  const bool empty = tensor.empty();
  double reach = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t extent = tensor.shape[axis];
    // Producers put anything on an axis that is never stepped along.
    std::int64_t stride = 0;
    if (!empty && extent != 1) {
      stride = given.strides != nullptr ? given.strides[axis] : compact_stride(tensor.shape, axis);
    }
    tensor.strides.push_back(stride);
    reach += std::abs(static_cast<double>(stride)) * static_cast<double>(extent - 1);
  }
  if (reach * size_of(tensor.dtype) > kSizeLimit) {
    invalid(tensor.name, ".strides: expected a reach of at most 2^58 bytes, got ", tensor.strides,
            " for shape ", tensor.shape);
  }
}

}  // namespace

Tensor read_tensor(const char* name, const DLTensor& given) {
  // Filled in place: copying a whole Dims costs more than reading a few axes.
  Tensor tensor;
  tensor.name = name;
  tensor.dtype = read_dtype(name, given.dtype);
  check_rank(name, given);
  read_shape(given, tensor);
  read_strides(given, tensor);
  if (static_cast<double>(given.byte_offset) > kSizeLimit) {
    invalid(name, ".byte_offset: expected at most 2^58, got ", given.byte_offset);
  }
  if (given.data != nullptr) tensor.data = static_cast<std::byte*>(given.data) + given.byte_offset;
  return tensor;
}

void expect_memory(const Tensor& tensor) {
  if (tensor.data != nullptr || tensor.empty()) return;
  invalid(tensor.name, ".data: expected memory for shape ", tensor.shape, ", got NULL");
}

}  // namespace kops::ops
