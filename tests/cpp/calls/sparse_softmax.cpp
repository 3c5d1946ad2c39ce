#include "calls/sparse_softmax.hpp"

#include <cmath>

#include "calls/logits.hpp"
#include "support/parallel.hpp"

namespace kops_test {
namespace {

/// The rows of the dense matrices, each as the positions of its entries in the sparse tensor.
class StoredRows {
 public:
  explicit StoredRows(const SparseSoftmaxSpec& spec)
      : dense_shape_(spec.pattern.dense_shape(spec.batch, spec.heads)),
        positions_(spec.pattern.dense_positions(spec.batch, spec.heads)),
        rows_(dense_shape_[0] * dense_shape_[1] * dense_shape_[2]) {
    for (std::int64_t entry = 0; entry < std::ssize(positions_); ++entry) {
      rows_[positions_[entry] / dense_shape_[3]].push_back(entry);
    }
  }

  [[nodiscard]] const Shape& dense_shape() const { return dense_shape_; }
  [[nodiscard]] std::int64_t dense_position(std::int64_t entry) const { return positions_[entry]; }

  /// Has compute(a row's entries, elements) set the elements of each row.
  [[nodiscard]] std::vector<Element> elements(
      const std::function<void(const Shape&, std::vector<Element>&)>& compute) const {
    std::vector<Element> elements(positions_.size());
    parallel_for(std::ssize(rows_), 50 * dense_shape_[3],
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t row = begin; row < end; ++row) {
                     compute(rows_[row], elements);
                   }
                 });
    return elements;
  }

 private:
  Shape dense_shape_, positions_;
  std::vector<Shape> rows_;
};

class Reference {
 public:
  Reference(const SparseSoftmaxSpec& spec, const SparseSoftmaxTensors& tensors,
            const StoredRows& rows)
      : spec_(spec),
        rows_(rows),
        dense_(rows.dense_shape()),
        x_(tensors.x.values()),
        bias_(values_over(tensors.bias, dense_)),
        key_bias_(values_over(tensors.key_bias, {dense_[0], dense_[3]})),
        mask_(values_over(tensors.mask, dense_)) {}

  [[nodiscard]] std::vector<Element> elements() const {
    return rows_.elements([this](const Shape& entries, std::vector<Element>& elements) {
      Logits logits;
      for (const std::int64_t entry : entries) {
        add_logit(entry, logits);
      }
      Distribution row = normalize(logits);
      if (spec_.nan_if_hidden && row.lse == -kInfinity && !entries.empty()) {
        logits.exact.front() = logits.plain.front() = std::nan("");
        row = normalize(logits);
      }
      for (std::size_t j = 0; j < entries.size(); ++j) {
        elements[entries[j]] = probability(logits, row, j, spec_.type);
      }
    });
  }

 private:
  [[nodiscard]] bool hidden(std::int64_t at) const {
    if (!mask_.empty() && mask_[at] == 0) return true;
    if (!spec_.causal) return false;
    const std::int64_t ahead = at % dense_[3] - at / dense_[3] % dense_[2];
    return ahead > spec_.q_position.value_or(dense_[3] - dense_[2]);
  }

  void add_logit(std::int64_t entry, Logits& logits) const {
    const std::int64_t at = rows_.dense_position(entry);
    if (hidden(at)) return logits.add_hidden();

    const double scaled = spec_.scale.value_or(1) * x_[entry];
    const double bias = bias_.empty() ? 0 : bias_[at];
    const std::int64_t batch_entry_size = dense_[1] * dense_[2] * dense_[3];
    const double key_bias =
        key_bias_.empty() ? 0 : key_bias_[at / batch_entry_size * dense_[3] + at % dense_[3]];
    double plain = round_to(spec_.type, scaled);
    for (const double term : {bias, key_bias}) {
      if (term != 0) plain = round_to(spec_.type, plain + term);
    }
    logits.add(scaled + bias + key_bias, plain,
               std::abs(scaled) + std::abs(bias) + std::abs(key_bias));
  }

  const SparseSoftmaxSpec& spec_;
  const StoredRows& rows_;
  Shape dense_;
  std::vector<double> x_, bias_, key_bias_, mask_;
};

std::vector<Element> gradient_reference(const SparseSoftmaxSpec& spec, const StoredRows& rows,
                                        const SoftmaxBackwardTensors& tensors) {
  const std::vector<double> dout = tensors.dout.values();
  const std::vector<double> out = tensors.out.values();
  return rows.elements([&](const Shape& entries, std::vector<Element>& elements) {
    set_gradients({spec.type, spec.scale.value_or(1)}, entries, dout, out, elements);
  });
}

SparseSoftmaxTensors make_tensors(Device device, const SparseSoftmaxSpec& spec) {
  Shape shape = spec.pattern.sparse_shape(spec.batch, spec.heads);
  if (spec.fewest_axes && spec.batch == 1) shape.erase(shape.begin());
  Random seeds(spec.seed);
  SparseSoftmaxTensors tensors{
      .bias = make_operand(device, spec.bias, spec.type, seeds.bits()),
      .key_bias = make_operand(device, spec.key_bias, spec.type, seeds.bits()),
      .mask = make_operand(device, spec.mask, Type::boolean, seeds.bits()),
      .out = Array::output(device, spec.type, shape, spec.out_layout),
  };
  if (spec.in_place) {
    tensors.x = tensors.out;
    tensors.x.randomize(seeds.bits());
  } else {
    tensors.x = Array::input(device, spec.type, shape, spec.x_layout, seeds.bits());
  }
  if (spec.edit) spec.edit(tensors);
  return tensors;
}

kops_sparse_softmax_opts make_options(const SparseSoftmaxSpec& spec,
                                      const SparseSoftmaxTensors& tensors) {
  kops_sparse_softmax_opts opts = KOPS_SPARSE_SOFTMAX_OPTS_INIT;
  opts.scale = to_option(spec.scale);
  opts.bias = tensors.bias.tensor();
  opts.key_bias = tensors.key_bias.tensor();
  opts.mask = tensors.mask.tensor();
  opts.causal = spec.causal;
  opts.q_position = to_option(spec.q_position);
  opts.nan_if_hidden = spec.nan_if_hidden;
  return opts;
}

}  // namespace

Call prepare(Device device, const SparseSoftmaxSpec& spec) {
  const SparseSoftmaxTensors tensors = make_tensors(device, spec);
  const StoredRows rows(spec);

  Call call{.device = device, .label = "sparse softmax" + spec.pattern.description()};
  if (spec.fast) call.fast_kernel = "resident";
  call.add_input("x", tensors.x);
  call.add_input("bias", tensors.bias);
  call.add_input("key_bias", tensors.key_bias);
  call.add_input("mask", tensors.mask);
  call.add_output("out", tensors.out, Reference(spec, tensors, rows).elements());
  call.mention("scale", spec.scale);
  call.mention("q_position", spec.q_position);
  if (spec.causal) call.label += " causal";
  if (spec.in_place) call.label += " in place";

  call.invoke = [tensors, opts = make_options(spec, tensors),
                 layout = create_layout(spec.pattern)](const kops_exec* exec) {
    return kops_sparse_softmax(tensors.x.tensor(), layout.get(), tensors.out.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

Call prepare(Device device, const SparseSoftmaxBackwardSpec& spec) {
  const SparseSoftmaxTensors forward = make_tensors(device, spec.forward);
  const StoredRows rows(spec.forward);
  const SoftmaxBackwardTensors tensors = spec.make_tensors(
      forward.out, forward.mask, Reference(spec.forward, forward, rows).elements());

  Call call{.device = device,
            .label = "sparse softmax backward" + spec.forward.pattern.description()};
  if (spec.forward.fast) call.fast_kernel = "resident";
  call.add_input("dout", tensors.dout);
  call.add_input("out", tensors.out);
  call.add_output("dx", tensors.dx, gradient_reference(spec.forward, rows, tensors));
  call.outputs.back().treat_as_gradient();
  call.mention("scale", spec.forward.scale);
  if (spec.in_place != SparseSoftmaxBackwardSpec::kApart) call.mention("in_place", spec.in_place);

  // It gets all the forward's options, as a caller would pass them, and must read only the scale.
  call.invoke = [tensors, forward, opts = make_options(spec.forward, forward),
                 layout = create_layout(spec.forward.pattern)](const kops_exec* exec) {
    return kops_sparse_softmax_backward(tensors.dout.tensor(), tensors.out.tensor(), layout.get(),
                                        tensors.dx.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
