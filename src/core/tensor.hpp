// A validated, normalised view of a caller's tensor.
#pragma once

#include <kops/kops.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "core/dtype.hpp"
#include "core/text.hpp"

namespace kops {

constexpr int kMaxRank = KOPS_MAX_RANK;

/// A shape or its strides, held without allocating.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : Dims(values.begin(), values.end()) {}
  Dims(const std::int64_t* first, const std::int64_t* last)
      : size_(static_cast<int>(last - first)) {
    std::copy(first, last, values_.begin());
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + size_; }

  /// A negative axis counts from the end.
  std::int64_t operator[](int axis) const { return values_[axis < 0 ? axis + size_ : axis]; }
  std::int64_t& operator[](int axis) { return values_[axis < 0 ? axis + size_ : axis]; }

  void push_back(std::int64_t value) { values_[size_++] = value; }

  [[nodiscard]] Dims first(int count) const { return {begin(), begin() + count}; }

  [[nodiscard]] Dims without(int axis) const {
    Dims rest = first(axis);
    for (int later = axis + 1; later < size_; ++later) {
      rest.push_back(values_[later]);
    }
    return rest;
  }

  bool operator==(const Dims& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int size_ = 0;
};

inline std::string to_string(const Dims& dims) {
  return concat("[", join(dims, ", "), "]");
}

/// The bytes that a tensor touches: from `data + begin` up to `data + end`.
struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
};

struct Tensor {
  /// The argument's name, for messages. Null for an optional argument that was not given.
  const char* name = nullptr;
  /// The first element: byte_offset is already added.
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  Dims shape;
  /// In elements. Zero on axes of size 1, and on every axis of an empty tensor.
  Dims strides;

  explicit operator bool() const { return name != nullptr; }
  [[nodiscard]] int rank() const { return shape.size(); }

  [[nodiscard]] bool empty() const {
    return std::find(shape.begin(), shape.end(), 0) != shape.end();
  }

  /// Given, and not empty.
  [[nodiscard]] bool has_elements() const { return *this && !empty(); }

  [[nodiscard]] std::int64_t count() const {
    if (empty()) return 0;
    std::int64_t product = 1;
    for (const std::int64_t extent : shape) {
      product *= extent;
    }
    return product;
  }

  [[nodiscard]] ByteRange bytes() const {
    if (!has_elements()) return {};
    ByteRange range{0, size_of(dtype)};
    for (int axis = 0; axis < rank(); ++axis) {
      const std::int64_t reach = (shape[axis] - 1) * strides[axis] * size_of(dtype);
      (reach < 0 ? range.begin : range.end) += reach;
    }
    return range;
  }
};

}  // namespace kops
