#pragma once

#include "calls/pattern.hpp"
#include "calls/softmax_gradient.hpp"
#include "support/call.hpp"

namespace kops_test {

struct SparseSoftmaxTensors {
  Array x, bias, key_bias, mask, out;
};

struct SparseSoftmaxSpec {
  Type type = Type::f16;
  Pattern pattern;
  std::int64_t batch = 1;
  /// For a shared pattern.
  std::int64_t heads = 1;
  std::optional<double> scale;
  std::optional<Operand> bias, key_bias, mask;
  bool causal = false;
  std::optional<std::int64_t> q_position;
  bool nan_if_hidden = false;
  /// Leaves out a batch axis of size 1.
  bool fewest_axes = false;
  Layout x_layout, out_layout;
  /// Then `out_layout` serves both.
  bool in_place = false;
  /// Changes the inputs' values before the reference sees them.
  std::function<void(const SparseSoftmaxTensors&)> edit;
  /// On Hopper, `resident` must come first, in the backward pass too.
  bool fast = false;
  std::uint64_t seed = 0;
};

using SparseSoftmaxBackwardSpec = SoftmaxGradientSpec<SparseSoftmaxSpec>;

inline SparseSoftmaxBackwardSpec backward_of(const SparseSoftmaxSpec& forward) {
  return {forward};
}

Call prepare(Device device, const SparseSoftmaxSpec& spec);
Call prepare(Device device, const SparseSoftmaxBackwardSpec& spec);

}  // namespace kops_test
