// One call of an operation: its tensors' device, how to run it, and its signature.
#pragma once

#include <kops/kops.h>

#include <bit>
#include <memory>
#include <type_traits>

#include "core/device.hpp"
#include "core/tensor.hpp"
#include "tune/plans.hpp"

namespace kops::ops {

class Call {
 public:
  /// `operation` is a string literal.
  Call(const char* operation, const kops_exec& exec);

  /// Validates a tensor, checks that it shares the call's device, and adds it to the signature.
  Tensor tensor(const char* name, const DLTensor* given);
  Tensor optional_tensor(const char* name, const DLTensor* given);

  /// Settles the call's device, or checks an argument against it.
  void share_device(const char* name, const DLDevice& given);

  /// Adds to the signature the options that a kernel may look at when it declines or configures.
  template <class... Values>
  void note(Values... values) {
    (signature_.push_back(to_word(values)), ...);
  }

  /// Opens the tensors' device on first use, so call it after every tensor is read.
  const Device& device();

  [[nodiscard]] const char* operation() const { return operation_; }
  [[nodiscard]] const kops_exec& exec() const { return exec_; }
  [[nodiscard]] bool has(kops_exec_flag flag) const { return (exec_.flags & flag) != 0; }
  [[nodiscard]] bool on_cpu() const { return place_.device_type == kDLCPU; }
  [[nodiscard]] const tune::Signature& signature() const { return signature_; }

 private:
  template <class Value>
  static std::int64_t to_word(Value value) {
    if constexpr (std::is_floating_point_v<Value>) {
      return std::bit_cast<std::int64_t>(value);
    } else {
      return static_cast<std::int64_t>(value);
    }
  }

  const char* operation_;
  kops_exec exec_;
  DLDevice place_{kDLCPU, 0};
  /// The argument that settled `place_`.
  const char* placed_by_ = nullptr;
  std::unique_ptr<Device> device_;
  tune::Signature signature_;
};

}  // namespace kops::ops
