#include "info/trial.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "info/encoding.hpp"
#include "ops/dlpack_reader.hpp"

namespace kops::info {
namespace {

DLDataType to_dlpack(DType dtype) {
  std::uint8_t code = kDLFloat;
  if (dtype == DType::bf16) code = kDLBfloat;
  if (dtype == DType::i8 || dtype == DType::i32) code = kDLInt;
  if (dtype == DType::e4m3) code = ops::kE4m3fnCode;
  if (dtype == DType::e5m2) code = ops::kE5m2Code;
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

/// As a share of the largest expected value. It allows for the few roundings of a backward pass.
double tolerance(DType input) {
  switch (input) {
    case DType::i8: return 0;
    case DType::f64: return 1e-12;
    case DType::f32: return 1e-4;
    case DType::f16: return 4e-3;
    default: return 3e-2;
  }
}

}  // namespace

Trial::Trial(const Device& device, DLDevice place, DType dtype, bool really_run)
    : device_(device), place_(place), dtype_(dtype), really_run_(really_run) {
  exec_.flags = really_run ? 0 : KOPS_DRY_RUN;
  exec_.tune = KOPS_TUNE_OFF;
  exec_.report = &report_;
}

Trial::Operand& Trial::add_operand(const Shape& shape, DType dtype) {
  Operand& operand = operands_.emplace_back();
  operand.shape = shape;
  operand.dtype = dtype;
  operand.tensor.device = place_;
  operand.tensor.ndim = static_cast<int>(shape.size());
  operand.tensor.dtype = to_dlpack(dtype);
  operand.tensor.shape = operand.shape.data();
  return operand;
}

void Trial::upload(Operand& operand, const std::vector<std::byte>& bytes) const {
  operand.memory = make_buffer(device_, bytes.size());
  operand.tensor.data = operand.memory.get();
  // CUDA has read pageable memory by the time that it returns.
  device_.copy(operand.memory.get(), bytes.data(), bytes.size());
}

const DLTensor* Trial::input(const Shape& shape, const Matrix& values, DType dtype) {
  Operand& operand = add_operand(shape, dtype);
  if (really_run_) upload(operand, encode(values, dtype));
  return &operand.tensor;
}

const DLTensor* Trial::output(const Shape& shape, const Matrix& expected, DType dtype) {
  Operand& operand = add_operand(shape, dtype);
  if (really_run_) {
    constexpr std::byte kNan{0xff};
    upload(operand, std::vector(expected.size() * size_of(dtype), kNan));
    operand.expected = expected;
  }
  return &operand.tensor;
}

void Trial::verify() const {
  for (const Operand& operand : operands_) {
    const Matrix& expected = operand.expected;
    if (expected.empty()) continue;
    std::vector<std::byte> bytes(expected.size() * size_of(operand.dtype));
    device_.download(bytes.data(), operand.memory.get(), bytes.size());
    const Matrix values = decode(bytes, operand.dtype);

    const auto [lowest, highest] = std::ranges::minmax(expected);
    const double limit = tolerance(dtype_) * std::max(-lowest, highest);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::abs(values[i] - expected[i]) <= limit) continue;
      fail(KOPS_ERR_INTERNAL, report_.kernel, " gave ", values[i], " for ", expected[i],
           " at element ", i);
    }
  }
}

}  // namespace kops::info
