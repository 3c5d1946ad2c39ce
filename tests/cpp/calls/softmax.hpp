#pragma once

#include "support/call.hpp"

namespace kops_test {

/// One length for each way that a GPU holds a row: a few lanes, a warp, a block, several blocks.
inline constexpr std::array kSoftmaxLengths{13, 200, 1733, 9001, 70001};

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
  /// On a GPU, `generic` must not come first, in the backward pass either.
  bool fast = false;
  std::uint64_t seed = 0;
};

struct SoftmaxBackwardTensors {
  Array dout, out, mask;
};

struct SoftmaxBackwardSpec {
  enum InPlace : std::uint8_t { kApart, kOverDout, kOverOut };

  /// Its reference result is the `out` that is given.
  SoftmaxSpec forward;
  Layout dout_layout, dx_layout;
  /// Then `dx_layout` serves that input too.
  InPlace in_place = kApart;
  /// Changes the inputs' values before the reference sees them.
  std::function<void(const SoftmaxBackwardTensors&)> edit;
};

Call prepare(Device device, const SoftmaxSpec& spec);
Call prepare(Device device, const SoftmaxBackwardSpec& spec);

}  // namespace kops_test
