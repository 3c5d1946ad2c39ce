#include "calls/softmax.hpp"

#include <cmath>

#include "calls/logits.hpp"
#include "support/parallel.hpp"

namespace kops_test {
namespace {

class Reference {
 public:
  Reference(const SoftmaxSpec& spec, const SoftmaxTensors& tensors)
      : spec_(spec),
        x_(tensors.x.values()),
        bias_(values_over(tensors.bias, spec.shape)),
        mask_(values_over(tensors.mask, spec.shape)) {
    std::int64_t axis = spec.axis.value_or(-1);
    if (axis < 0) axis += std::ssize(spec.shape);
    length_ = spec.shape[axis];
    step_ = count_of({spec.shape.begin() + axis + 1, spec.shape.end()});
  }

  [[nodiscard]] std::vector<Element> elements() const {
    std::vector<Element> elements(x_.size());
    if (elements.empty()) return elements;
    parallel_for(std::ssize(x_) / length_, 100 * length_,
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t row = begin; row < end; ++row) {
                     compute_row(row / step_ * step_ * length_ + row % step_, elements);
                   }
                 });
    return elements;
  }

 private:
  void compute_row(std::int64_t first, std::vector<Element>& elements) const {
    const auto rounded = [&](double value) { return round_to(spec_.type, value); };
    Logits logits;
    for (std::int64_t j = 0; j < length_; ++j) {
      const std::int64_t at = first + j * step_;
      const double scaled = spec_.scale.value_or(1) * x_[at];
      const double bias = bias_.empty() ? 0 : bias_[at];
      if (mask_.empty() || mask_[at] != 0) {
        logits.add(scaled + bias, rounded(rounded(scaled) + bias),
                   std::abs(scaled) + std::abs(bias));
      } else {
        logits.add_hidden();
      }
    }

    const Distribution row = normalize(logits);
    for (std::int64_t j = 0; j < length_; ++j) {
      Element& element = elements[first + j * step_];
      if (!spec_.log) {
        element = probability(logits, row, j, spec_.type);
      } else if (logits.exact[j] == -kInfinity && !std::isnan(row.lse)) {
        element.exact = -kInfinity;
      } else {
        const double exact = logits.exact[j] - row.lse;
        element = {exact, rounded(logits.plain[j] - row.plain_lse),
                   logits.magnitude[j] + row.lse_magnitude, std::abs(exact)};
      }
    }
  }

  const SoftmaxSpec& spec_;
  std::vector<double> x_, bias_, mask_;
  /// A row's elements, and the distance between them in row-major order.
  std::int64_t length_ = 0, step_ = 0;
};

}  // namespace

Call prepare(Device device, const SoftmaxSpec& spec) {
  Random seeds(spec.seed);
  SoftmaxTensors tensors;
  tensors.out = Array::output(device, spec.type, spec.shape, spec.out_layout);
  if (spec.in_place) {
    tensors.x = tensors.out;
    tensors.x.randomize(seeds.bits());
  } else {
    tensors.x = Array::input(device, spec.type, spec.shape, spec.x_layout, seeds.bits());
  }
  tensors.bias = make_operand(device, spec.bias, spec.type, seeds.bits());
  tensors.mask = make_operand(device, spec.mask, Type::boolean, seeds.bits());
  if (spec.edit) spec.edit(tensors);

  Call call{.device = device,
            .label = spec.log ? "log-softmax" : "softmax",
            .fast_kernel = spec.fast ? "resident" : ""};
  call.add_input("x", tensors.x);
  call.add_input("bias", tensors.bias);
  call.add_input("mask", tensors.mask);
  call.add_output("out", tensors.out, Reference(spec, tensors).elements());
  call.mention("axis", spec.axis);
  call.mention("scale", spec.scale);
  if (spec.in_place) call.label += " in place";

  kops_softmax_opts opts = KOPS_SOFTMAX_OPTS_INIT;
  opts.axis = to_option(spec.axis);
  opts.scale = to_option(spec.scale);
  opts.bias = tensors.bias.tensor();
  opts.mask = tensors.mask.tensor();
  opts.log = spec.log;
  call.invoke = [=](const kops_exec* exec) {
    return kops_softmax(tensors.x.tensor(), tensors.out.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
