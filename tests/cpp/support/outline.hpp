#pragma once

#include <string>
#include <utility>

#include "support/array.hpp"

namespace kops_test {

/// A tensor without memory.
class Outline {
 public:
  Outline(Device device, Type type, Shape shape, const Layout& layout = {})
      : device_(device),
        type_(type),
        shape_(std::move(shape)),
        strides_(strides_of(shape_, layout)) {}

  /// A repeated axis counts once.
  [[nodiscard]] std::int64_t bytes() const {
    std::int64_t total = size_of(type_);
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      if (strides_[axis] != 0) total *= shape_[axis];
    }
    return total;
  }

  DLTensor* tensor() {
    tensor_ = {.device = {device_ == Device::cuda ? kDLCUDA : kDLCPU, 0},
               .ndim = static_cast<int>(shape_.size()),
               .dtype = dlpack_type(type_),
               .shape = shape_.data(),
               .strides = strides_.data()};
    return &tensor_;
  }

  [[nodiscard]] std::string description() const {
    return text(name_of(type_), listed(shape_), "/strides", listed(strides_));
  }

 private:
  Device device_;
  Type type_;
  Shape shape_, strides_;
  DLTensor tensor_{.device = {kDLCPU, 0}};
};

}  // namespace kops_test
