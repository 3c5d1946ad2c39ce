#pragma once

#include "support/call.hpp"

namespace kops_test {

inline constexpr std::array kActivations{KOPS_ACTIVATION_NONE, KOPS_ACTIVATION_RELU,
                                         KOPS_ACTIVATION_GELU, KOPS_ACTIVATION_GELU_TANH,
                                         KOPS_ACTIVATION_SILU};

struct MatmulTensors {
  Array a, b, bias, scale_a, scale_b, out;
};

struct MatmulSpec {
  Type type = Type::f32;
  /// Both are `type` by default.
  std::optional<Type> b_type, out_type;
  Shape a, b;
  std::optional<double> alpha;
  double beta = 0;
  std::optional<Operand> bias, scale_a, scale_b;
  kops_activation activation = KOPS_ACTIVATION_NONE;
  bool tf32 = false;
  Layout a_layout, b_layout, out_layout;
  /// Changes the inputs' values before the reference sees them.
  std::function<void(const MatmulTensors&)> edit;
  /// Compare only every so many rows, and the last. The rest must be finite.
  std::int64_t row_sampling = 1;
  /// On a GPU, `generic` must not come first.
  bool fast = false;
  /// Kernels that must be candidates: on Hopper, and on any GPU.
  std::string hopper_kernel, tensor_core_kernel;
  std::uint64_t seed = 0;
};

Call prepare(Device device, const MatmulSpec& spec);

}  // namespace kops_test
