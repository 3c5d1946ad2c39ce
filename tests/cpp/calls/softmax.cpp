#include "calls/softmax.hpp"

#include <cmath>

#include "calls/logits.hpp"
#include "calls/softmax_gradient.hpp"
#include "support/parallel.hpp"

namespace kops_test {
namespace {

/// The row-major positions of one row's elements.
struct Row {
  std::int64_t first = 0, step = 0, length = 0;

  std::int64_t operator[](std::int64_t j) const { return first + j * step; }
};

/// Has compute(row, elements) set the elements of each row.
std::vector<Element> row_by_row(const SoftmaxSpec& spec,
                                const std::function<void(Row, std::vector<Element>&)>& compute) {
  std::vector<Element> elements(count_of(spec.shape));
  if (elements.empty()) return elements;
  std::int64_t axis = spec.axis.value_or(-1);
  if (axis < 0) axis += std::ssize(spec.shape);
  const std::int64_t length = spec.shape[axis];
  const std::int64_t step = count_of({spec.shape.begin() + axis + 1, spec.shape.end()});
  parallel_for(std::ssize(elements) / length, 100 * length,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t row = begin; row < end; ++row) {
                   compute({row / step * step * length + row % step, step, length}, elements);
                 }
               });
  return elements;
}

class Reference {
 public:
  Reference(const SoftmaxSpec& spec, const SoftmaxTensors& tensors)
      : spec_(spec),
        x_(tensors.x.values()),
        bias_(values_over(tensors.bias, spec.shape)),
        mask_(values_over(tensors.mask, spec.shape)) {}

  [[nodiscard]] std::vector<Element> elements() const {
    return row_by_row(spec_, std::bind_front(&Reference::compute_row, this));
  }

 private:
  void compute_row(Row positions, std::vector<Element>& elements) const {
    const auto rounded = [&](double value) { return round_to(spec_.type, value); };
    Logits logits;
    for (std::int64_t j = 0; j < positions.length; ++j) {
      const std::int64_t at = positions[j];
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
    for (std::int64_t j = 0; j < positions.length; ++j) {
      Element& element = elements[positions[j]];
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
};

std::vector<Element> gradient_reference(const SoftmaxSpec& spec,
                                        const SoftmaxBackwardTensors& tensors) {
  const std::vector<double> dout = tensors.dout.values();
  const std::vector<double> out = tensors.out.values();
  const std::vector<double> mask = values_over(tensors.mask, spec.shape);
  return row_by_row(spec, [&](Row row, std::vector<Element>& elements) {
    Shape kept;
    for (std::int64_t j = 0; j < row.length; ++j) {
      if (mask.empty() || mask[row[j]] != 0) kept.push_back(row[j]);
    }
    set_gradients({spec.type, spec.scale.value_or(1), spec.log}, kept, dout, out, elements);
  });
}

SoftmaxTensors make_tensors(Device device, const SoftmaxSpec& spec) {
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
  return tensors;
}

kops_softmax_opts make_options(const SoftmaxSpec& spec, const SoftmaxTensors& tensors) {
  kops_softmax_opts opts = KOPS_SOFTMAX_OPTS_INIT;
  opts.axis = to_option(spec.axis);
  opts.scale = to_option(spec.scale);
  opts.bias = tensors.bias.tensor();
  opts.mask = tensors.mask.tensor();
  opts.log = spec.log;
  return opts;
}

Call start_call(Device device, const SoftmaxSpec& spec, const char* pass) {
  Call call{.device = device,
            .label = text(spec.log ? "log-softmax" : "softmax", pass),
            .beats_generic = spec.fast};
  call.mention("axis", spec.axis);
  call.mention("scale", spec.scale);
  return call;
}

}  // namespace

Call prepare(Device device, const SoftmaxSpec& spec) {
  const SoftmaxTensors tensors = make_tensors(device, spec);

  Call call = start_call(device, spec, "");
  call.add_input("x", tensors.x);
  call.add_input("bias", tensors.bias);
  call.add_input("mask", tensors.mask);
  call.add_output("out", tensors.out, Reference(spec, tensors).elements());
  if (spec.in_place) call.label += " in place";

  call.invoke = [tensors, opts = make_options(spec, tensors)](const kops_exec* exec) {
    return kops_softmax(tensors.x.tensor(), tensors.out.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

Call prepare(Device device, const SoftmaxBackwardSpec& spec) {
  const SoftmaxTensors forward = make_tensors(device, spec.forward);
  const Array dx = Array::output(device, spec.forward.type, spec.forward.shape, spec.dx_layout);
  const SoftmaxBackwardTensors tensors{
      .dout = spec.in_place == SoftmaxBackwardSpec::kOverDout
                  ? dx
                  : Array::input(device, dx.type(), dx.shape(), spec.dout_layout),
      .out = spec.in_place == SoftmaxBackwardSpec::kOverOut ? dx : forward.out,
      .mask = forward.mask};
  fill_backward_inputs(tensors.dout, tensors.out, Reference(spec.forward, forward).elements(),
                       spec.forward.seed);
  if (spec.edit) spec.edit(tensors);

  Call call = start_call(device, spec.forward, " backward");
  call.add_input("dout", tensors.dout);
  call.add_input("out", tensors.out);
  call.add_input("mask", tensors.mask);
  call.add_output("dx", dx, gradient_reference(spec.forward, tensors));
  call.outputs.back().treat_as_gradient();
  if (spec.in_place != SoftmaxBackwardSpec::kApart) call.mention("in_place", spec.in_place);

  // It gets all the forward's options, as a caller would pass them, and must not read the bias.
  call.invoke = [tensors, dx, forward,
                 opts = make_options(spec.forward, forward)](const kops_exec* exec) {
    return kops_softmax_backward(tensors.dout.tensor(), tensors.out.tensor(), dx.tensor(), &opts,
                                 exec);
  };
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
