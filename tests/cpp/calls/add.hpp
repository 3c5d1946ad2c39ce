#pragma once

#include "support/call.hpp"

namespace kops_test {

struct AddSpec {
  enum InPlace : std::uint8_t { kNo, kOverX, kOverY, kOverBoth };

  Type type = Type::f32;
  Shape x;
  /// By default the shape of `x`.
  std::optional<Shape> y;
  Layout x_layout, y_layout, out_layout;
  InPlace in_place = kNo;
  /// Changes the inputs' values before the reference sees them.
  std::function<void(const Array& x, const Array& y)> edit;
  /// On Hopper, `vector` must come first.
  bool fast = false;
  std::uint64_t seed = 0;
};

Call prepare(Device device, const AddSpec& spec);

}  // namespace kops_test
