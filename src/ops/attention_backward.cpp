#include "core/attention_backward_problem.hpp"
#include "core/error.hpp"
#include "core/layout_plan.hpp"
#include "ops/attention_arguments.hpp"
#include "ops/attention_key.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/index_checks.hpp"
#include "ops/overlap.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

struct Gradients {
  Tensor dout, dlse, dq, dk, dv, dbias, dsinks;
};

void expect_gradient_shape(const Tensor& gradient, const Tensor& tensor, const char* name) {
  if (!gradient) return;
  if (!tensor)
    invalid(gradient.name, ": expected none, since there is no ", name, ", got ", gradient.shape);
  if (gradient.shape == tensor.shape) return;
  invalid(gradient.name, ": expected shape ", tensor.shape, " (that of ", name, "), got ",
          gradient.shape);
}

void expect_gradient(const Tensor& gradient, const Tensor& tensor, const char* name) {
  expect_gradient_shape(gradient, tensor, name);
  expect_same_dtype(gradient, tensor);
}

void check_gradients(const Gradients& grads, const AttentionArguments& args) {
  expect_gradient(grads.dout, args.out, "out");
  expect_gradient(grads.dlse, args.lse, "lse");
  expect_gradient(grads.dq, args.q, "q");
  expect_gradient(grads.dk, args.k, "k");
  expect_gradient(grads.dv, args.v, "v");
  expect_gradient(grads.dsinks, args.sinks, "sinks");
  expect_gradient_shape(grads.dbias, args.bias, "bias");
  expect_bias_dtype(grads.dbias, args.q.dtype);
}

void check_overlap(std::span<const tune::Output> outputs, const Gradients& grads,
                   const AttentionArguments& args) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = *outputs[i].tensor;
    expect_apart_from_inputs(output, args);
    expect_no_overlap(output, {&args.out, &args.lse, &grads.dout, &grads.dlse});
    for (const tune::Output& earlier : outputs.first(i)) {
      expect_no_overlap(output, {earlier.tensor});
    }
  }
}

std::array<std::int64_t, 4> score_extents(const Tensor& dbias) {
  std::array<std::int64_t, 4> extents{1, 1, 1, 1};
  std::copy_backward(dbias.shape.begin(), dbias.shape.end(), extents.end());
  return extents;
}

void describe(const AttentionBackwardProblem& problem, TuningKey& key) {
  describe_attention(problem.forward, key);
  key.operand("dout", problem.dout)
      .operand("dq", problem.dq)
      .operand("dk", problem.dk)
      .operand("dv", problem.dv)
      .operand("dbias", problem.dbias);
  if (const LayoutPlan* plan = problem.forward.layout.plan) {
    key.size("longest_column", plan->by_column.lines.longest);
  }
}

}  // namespace

void attention_backward(const AttentionTensors& given, const GradientTensors& gradients,
                        const kops_attention_opts& opts, const kops_exec& exec) {
  Call call("attention_backward", exec);
  AttentionArguments args = read_attention_tensors(call, given, opts);
  if (!args.lse) invalid("lse: expected a tensor, got NULL");
  const Gradients grads{
      call.tensor("dout", gradients.dout),
      call.optional_tensor("dlse", gradients.dlse),
      call.tensor("dq", gradients.dq),
      call.tensor("dk", gradients.dk),
      call.tensor("dv", gradients.dv),
      call.optional_tensor("dbias", gradients.dbias),
      call.optional_tensor("dsinks", gradients.dsinks),
  };
  if (args.page_table) {
    unsupported(
        "page_table: the backward pass takes no paged keys, since sequences may share pages; "
        "gather them into a batched or packed k");
  }
  const AttentionProblem forward = read_attention(call, args, opts);
  check_gradients(grads, args);

  const std::array<tune::Output, 5> outputs{
      {{&grads.dq}, {&grads.dk}, {&grads.dv}, {&grads.dbias}, {&grads.dsinks}}};
  check_overlap(outputs, grads, args);
  if (should_check_indices(call)) check_indices(args, forward, KeyRanges::disjoint, call.device());
  const auto writes = [](const tune::Output& output) { return output.tensor->has_elements(); };
  if (std::none_of(outputs.begin(), outputs.end(), writes)) return dispatch_nothing(call);

  const AttentionBackwardProblem problem{
      .forward = forward,
      .dout = strided<4>(grads.dout),
      .dq = strided<4>(grads.dq),
      .dk = strided<4>(grads.dk),
      .dv = strided<4>(grads.dv),
      .dlse = strided<3>(grads.dlse),
      .dbias = strided<4>(grads.dbias),
      .dbias_extents = score_extents(grads.dbias),
      .dsinks = strided<1>(grads.dsinks),
      .deterministic = call.has(KOPS_DETERMINISTIC),
  };
  call.note(problem.deterministic);
  dispatch(call, problem, outputs, describe);
}

}  // namespace kops::ops
