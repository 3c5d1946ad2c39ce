#include "calls/attention_backward.hpp"

#include <stdexcept>
#include <utility>

#include "calls/attention_gradients.hpp"
#include "calls/attention_reference.hpp"

namespace kops_test {
namespace {

void fill_from_reference(const AttentionSpec& spec, const AttentionTensors& tensors) {
  const AttentionResults results = attention_reference(spec, tensors);
  const auto fill = [](const Array& array, const std::vector<Element>& elements) {
    array.fill([&](std::int64_t i) {
      return elements[i].check == Element::kUntouched ? kNan : elements[i].exact;
    });
  };
  fill(tensors.out, results.out);
  fill(tensors.lse, results.lse);
}

void fill_from_library(Device device, const AttentionSpec& spec, const AttentionTensors& tensors) {
  const Call call = prepare(device, spec, tensors);
  call.reset_outputs();
  const Report report = call.start(make_exec(KOPS_TUNE_OFF));
  const std::string faults = call.faults();
  if (!faults.empty()) throw std::runtime_error("<" + report.kernel + "> " + call.label + faults);
  for (const Array& result : {tensors.out, tensors.lse}) {
    result.buffer().download();
    const std::vector<double> values = result.results();
    result.fill([&](std::int64_t i) { return values[i]; });
  }
}

/// Rows outside every sequence hold the spec's unused value, as those of q do.
void make_incoming_gradients(Device device, const BackwardSpec& spec, BackwardTensors& tensors) {
  const Array& out = tensors.forward.out;
  const Array& lse = tensors.forward.lse;
  const TokenRows tokens = locate_tokens(spec.forward.queries, {});
  Random seeds(spec.forward.seed, 1);
  tensors.dout = Array::input(device, out.type(), out.shape(), spec.dout_layout, seeds.bits());
  fill_unused_rows(tensors.dout, tokens, spec.forward.unused_value);
  if (!spec.dlse) return;

  tensors.dlse = Array::input(device, lse.type(), lse.shape(), spec.dlse_layout);
  const std::vector<bool> used = used_rows(out.shape(), tokens);
  const std::int64_t rows = spec.forward.queries.rows;
  tensors.dlse.fill([&, seed = seeds.bits()](std::int64_t i) {
    const bool is_used = used[i / rows / spec.forward.heads * rows + i % rows];
    // As large as delta, so that it shows.
    return is_used ? 4 * Random(seed, i).with_outliers() : spec.forward.unused_value;
  });
}

void add_gradient(const char* name, const Array& gradient, std::vector<Element> elements,
                  Call& call) {
  if (!gradient) return;
  call.add_output(name, gradient, std::move(elements));
  call.outputs.back().treat_as_gradient();
}

/// The elements of a tensor whose every row is a row of dq, then of dk, then of dv.
std::vector<Element> interleave(const AttentionGradients& gradients, const Shape& shape) {
  const std::int64_t rows = count_of({shape.begin(), shape.end() - 2});
  std::vector<Element> elements;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const std::vector<Element>* part : {&gradients.dq, &gradients.dk, &gradients.dv}) {
      const std::int64_t size = std::ssize(*part) / rows;
      elements.insert(elements.end(), part->begin() + row * size, part->begin() + (row + 1) * size);
    }
  }
  return elements;
}

/// Makes the outputs, and tells the call what they must hold.
void add_gradients(const BackwardSpec& spec, BackwardTensors& tensors, Call& call) {
  const AttentionTensors& forward = tensors.forward;
  const auto like = [&](const Array& input, const Layout& layout, std::optional<Type> type = {}) {
    if (!input) return Array();
    return Array::output(call.device, type.value_or(input.type()), input.shape(), layout);
  };
  if (spec.optional_gradients) {
    tensors.dbias = like(forward.bias, spec.dbias_layout, spec.dbias_type);
    tensors.dsinks = like(forward.sinks, {});
  }
  AttentionGradients expected = attention_gradients(spec.forward, tensors);

  if (spec.fused_gradients) {
    const std::int64_t heads = spec.forward.heads;
    const std::int64_t key_heads = spec.forward.key_heads();
    const Shape shape =
        token_shape(spec.forward.queries, heads + 2 * key_heads, spec.forward.head_size);
    const Array fused = Array::output(call.device, spec.forward.type, shape, spec.dq_layout);
    tensors.dq = fused.slice(-2, 0, heads);
    tensors.dk = fused.slice(-2, heads, key_heads);
    tensors.dv = fused.slice(-2, heads + key_heads, key_heads);
    add_gradient("dq|dk|dv", fused, interleave(expected, shape), call);
  } else {
    tensors.dq = like(forward.q, spec.dq_layout);
    tensors.dk = like(forward.k, spec.dk_layout);
    tensors.dv = like(forward.v, spec.dv_layout);
    add_gradient("dq", tensors.dq, std::move(expected.dq), call);
    add_gradient("dk", tensors.dk, std::move(expected.dk), call);
    add_gradient("dv", tensors.dv, std::move(expected.dv), call);
  }
  add_gradient("dbias", tensors.dbias, std::move(expected.dbias), call);
  add_gradient("dsinks", tensors.dsinks, std::move(expected.dsinks), call);
}

}  // namespace

Call prepare(Device device, const BackwardSpec& spec) {
  AttentionSpec with_lse = spec.forward;
  with_lse.lse = true;
  BackwardTensors tensors{make_tensors(device, with_lse)};
  const AttentionTensors& forward = tensors.forward;
  if (spec.after_library_forward) {
    fill_from_library(device, with_lse, forward);
  } else {
    fill_from_reference(with_lse, forward);
  }
  make_incoming_gradients(device, spec, tensors);
  if (spec.edit) spec.edit(tensors);

  Call call{.device = device, .label = "backward"};
  add_inputs(spec.forward, forward, call);
  call.add_input("out", forward.out);
  call.add_input("lse", forward.lse);
  call.add_input("dout", tensors.dout);
  call.add_input("dlse", tensors.dlse);
  add_gradients(spec, tensors, call);
  require_tensor_cores(spec.forward,
                       {forward.q, forward.k, forward.v, forward.out, tensors.dout, tensors.dq,
                        tensors.dk, tensors.dv},
                       call);

  call.invoke = [tensors, opts = make_options(spec.forward, forward)](const kops_exec* exec) {
    const AttentionTensors& given = tensors.forward;
    return kops_attention_backward(tensors.dout.tensor(), given.q.tensor(), given.k.tensor(),
                                   given.v.tensor(), given.out.tensor(), given.lse.tensor(),
                                   tensors.dlse.tensor(), tensors.dq.tensor(), tensors.dk.tensor(),
                                   tensors.dv.tensor(), tensors.dbias.tensor(),
                                   tensors.dsinks.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
