#pragma once

#include "support/call.hpp"

namespace kops_test {

struct SoftmaxTensors {
  Array x, bias, mask, out;
};

struct SoftmaxSpec {
  Type type = Type::f32;
  Shape shape;
  std::optional<std::int64_t> axis;
  std::optional<double> scale;
  std::optional<Operand> bias, mask;
  bool log = false;
  Layout x_layout, out_layout;
  /// Then `out_layout` serves both.
  bool in_place = false;
  /// Changes the inputs' values before the reference sees them.
  std::function<void(const SoftmaxTensors&)> edit;
  /// On Hopper, `resident` must come first.
  bool fast = false;
  std::uint64_t seed = 0;
};

Call prepare(Device device, const SoftmaxSpec& spec);

}  // namespace kops_test
