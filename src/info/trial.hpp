// One small call of an operation: either a dry run, or a real one whose results are checked.
#pragma once

#include <kops/kops.h>

#include <deque>
#include <string>
#include <vector>

#include "core/device.hpp"
#include "info/matrix.hpp"

namespace kops::info {

using Shape = std::vector<std::int64_t>;

class Trial {
 public:
  Trial(const Device& device, DLDevice place, DType dtype, bool really_run);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() = default;

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const kops_exec& exec() const { return exec_; }
  [[nodiscard]] const kops_report& report() const { return report_; }

  // The tensors are compact, and last as long as the trial. Their type defaults to its own.
  const DLTensor* input(const Shape& shape, const Matrix& values, DType dtype);
  const DLTensor* input(const Shape& shape, const Matrix& values) {
    return input(shape, values, dtype_);
  }
  const DLTensor* output(const Shape& shape, const Matrix& expected, DType dtype);
  const DLTensor* output(const Shape& shape, const Matrix& expected) {
    return output(shape, expected, dtype_);
  }

  /// After a real run, throws INTERNAL if an output is not what was expected.
  void verify() const;

 private:
  struct Operand {
    Shape shape;
    DType dtype{};
    Buffer memory;
    DLTensor tensor{nullptr, {kDLCPU, 0}, 0, {}, nullptr, nullptr, 0};
    /// Empty for an input.
    Matrix expected;
  };

  Operand& add_operand(const Shape& shape, DType dtype);
  void upload(Operand& operand, const std::vector<std::byte>& bytes) const;

  const Device& device_;
  DLDevice place_;
  DType dtype_;
  bool really_run_;
  kops_report report_ = KOPS_REPORT_INIT;
  kops_exec exec_ = KOPS_EXEC_INIT;
  std::deque<Operand> operands_;
};

}  // namespace kops::info
