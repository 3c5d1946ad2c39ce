#include "calls/add.hpp"

namespace kops_test {
namespace {

/// One addition has one right answer: the exact sum, rounded. f32 is wide enough that going
/// through it does not change how 16-bit sums round.
std::vector<Element> reference(const Array& x, const Array& y, const Shape& shape) {
  const std::vector<double> left = values_over(x, shape);
  const std::vector<double> right = values_over(y, shape);
  std::vector<Element> elements(left.size());
  for (std::size_t i = 0; i < elements.size(); ++i) {
    elements[i].exact = round_to(x.type(), left[i] + right[i]);
  }
  return elements;
}

}  // namespace

Call prepare(Device device, const AddSpec& spec) {
  Random seeds(spec.seed);
  const Shape shape = broadcast(spec.x, spec.y.value_or(spec.x));
  const Array out = Array::output(device, spec.type, shape, spec.out_layout);
  if (spec.in_place != AddSpec::kNo) out.randomize(seeds.bits());

  const auto operand = [&](AddSpec::InPlace which, const Shape& own, const Layout& layout) {
    const bool is_out = spec.in_place == which || spec.in_place == AddSpec::kOverBoth;
    return is_out ? out : Array::input(device, spec.type, own, layout, seeds.bits());
  };
  const Array x = operand(AddSpec::kOverX, spec.x, spec.x_layout);
  const Array y = operand(AddSpec::kOverY, spec.y.value_or(spec.x), spec.y_layout);
  if (spec.edit) spec.edit(x, y);

  Call call{.device = device, .label = "add", .fast_kernel = spec.fast ? "vector" : ""};
  call.add_input("x", x);
  call.add_input("y", y);
  call.add_output("out", out, reference(x, y, shape));
  if (spec.in_place != AddSpec::kNo) call.label += " in place";
  call.invoke = [=](const kops_exec* exec) {
    return kops_add(x.tensor(), y.tensor(), out.tensor(), exec);
  };
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
