// What the gradients of the dense and the sparse softmax share: tensors, and a row's reference.
#pragma once

#include <vector>

#include "support/accuracy.hpp"

namespace kops_test {

struct SoftmaxBackwardTensors {
  Array dout, out, mask, dx;
};

template <class ForwardSpec>
struct SoftmaxGradientSpec {
  enum InPlace : std::uint8_t { kApart, kOverDout, kOverOut };

  /// Its reference result is the `out` that is given.
  ForwardSpec forward;
  Layout dout_layout, dx_layout;
  /// Then `dx_layout` serves that input too.
  InPlace in_place = kApart;
  /// Changes the inputs' values before the reference sees them.
  std::function<void(const SoftmaxBackwardTensors&)> edit;

  /// From the forward pass's tensors and results.
  [[nodiscard]] SoftmaxBackwardTensors make_tensors(const Array& out, const Array& mask,
                                                    const std::vector<Element>& results) const {
    const Device device = out.buffer().device();
    const Array dx = Array::output(device, out.type(), out.shape(), dx_layout);
    const SoftmaxBackwardTensors tensors{
        .dout =
            in_place == kOverDout ? dx : Array::input(device, out.type(), out.shape(), dout_layout),
        .out = in_place == kOverOut ? dx : out,
        .mask = mask,
        .dx = dx};
    tensors.out.fill([&](std::int64_t i) { return results[i].exact; });
    // Off centre, so that the mean of even a long row shows.
    tensors.dout.fill([&](std::int64_t i) { return 1 + Random(~forward.seed, i).with_outliers(); });
    if (edit) edit(tensors);
    return tensors;
  }
};

struct GradientOptions {
  Type type = Type::f32;
  double scale = 1;
  bool log = false;
};

/// Sets the elements of one row, whose kept entries lie at `positions`.
void set_gradients(const GradientOptions& options, const Shape& positions,
                   const std::vector<double>& dout, const std::vector<double>& out,
                   std::vector<Element>& elements);

}  // namespace kops_test
