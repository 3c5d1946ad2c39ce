#include "core/error.hpp"
#include "core/softmax_problem.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/operations.hpp"
#include "ops/options.hpp"
#include "ops/overlap.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

int read_axis(const kops_optional_i64& given, const Tensor& x) {
  if (x.rank() == 0) invalid(x.name, ": expected at least 1 axis, got shape ", x.shape);
  const std::int64_t axis = value_or(given, -1);
  if (axis < -x.rank() || axis >= x.rank()) {
    invalid("axis: expected ", -x.rank(), " to ", x.rank() - 1, " for ", x.name, " ", x.shape,
            ", got ", axis);
  }
  return static_cast<int>(axis < 0 ? axis + x.rank() : axis);
}

/// Over an axis other than the innermost, kernels take neighbouring rows together.
template <int Operands>
void describe_neighbours(const Strided<1>& result, const LoopNest<Operands>& rows, TuningKey& key) {
  if (result.stride[0] != 1 && rows.rank > 0) key.size("neighbours", rows.extent[rows.rank - 1]);
}

void describe(const SoftmaxProblem& problem, TuningKey& key) {
  key.size("rows", problem.rows.count)
      .size("length", problem.length)
      .operand("x", problem.x, problem.rows, SoftmaxProblem::kX)
      .operand("out", problem.out, problem.rows, SoftmaxProblem::kOut)
      .operand("bias", problem.bias, problem.rows, SoftmaxProblem::kBias)
      .operand("mask", problem.mask, problem.rows, SoftmaxProblem::kMask)
      .feature("log", problem.log);
  describe_neighbours(problem.out, problem.rows, key);
}

void describe_backward(const SoftmaxBackwardProblem& problem, TuningKey& key) {
  key.size("rows", problem.rows.count)
      .size("length", problem.length)
      .operand("dout", problem.dout, problem.rows, SoftmaxBackwardProblem::kDout)
      .operand("out", problem.out, problem.rows, SoftmaxBackwardProblem::kOut)
      .operand("dx", problem.dx, problem.rows, SoftmaxBackwardProblem::kDx)
      .operand("mask", problem.mask, problem.rows, SoftmaxBackwardProblem::kMask)
      .feature("log", problem.log);
  describe_neighbours(problem.dx, problem.rows, key);
}

}  // namespace

void softmax(const DLTensor* x_given, const DLTensor* out_given, const kops_softmax_opts& opts,
             const kops_exec& exec) {
  Call call("softmax", exec);
  const Tensor x = call.tensor("x", x_given);
  const Tensor out = call.tensor("out", out_given);
  const Tensor bias = call.optional_tensor("bias", opts.bias);
  const Tensor mask = call.optional_tensor("mask", opts.mask);

  require_float(x);
  expect_same_dtype(out, x);
  expect_bias_dtype(bias, x.dtype);
  expect_mask_dtype(mask);
  const int axis = read_axis(opts.axis, x);
  expect_shape(out, x.shape, "that of x");
  const Dims bias_strides = broadcast_strides(bias, x.shape);
  const Dims mask_strides = broadcast_strides(mask, x.shape);
  expect_no_overlap(out, {&bias, &mask}, {&x});
  if (out.empty()) return dispatch_nothing(call);

  const SoftmaxProblem problem{
      .x = strided<1>(x, {x.strides[axis]}),
      .out = strided<1>(out, {out.strides[axis]}),
      .bias = strided<1>(bias, {bias_strides[axis]}),
      .mask = strided<1>(mask, {mask_strides[axis]}),
      .length = x.shape[axis],
      .rows = make_nest<SoftmaxProblem::kOperands>(
          x.shape.without(axis),
          {x.strides.without(axis), out.strides.without(axis), bias_strides.without(axis),
           mask_strides.without(axis)},
          SoftmaxProblem::kOut),
      .scale = value_or(opts.scale, 1.0),
      .log = opts.log != 0,
  };
  call.note(axis, problem.scale, problem.log);
  const std::array<tune::Output, 1> outputs{{{&out}}};
  dispatch(call, problem, outputs, describe);
}

void softmax_backward(const DLTensor* dout_given, const DLTensor* out_given,
                      const DLTensor* dx_given, const kops_softmax_opts& opts,
                      const kops_exec& exec) {
  Call call("softmax_backward", exec);
  const Tensor dout = call.tensor("dout", dout_given);
  const Tensor out = call.tensor("out", out_given);
  const Tensor dx = call.tensor("dx", dx_given);
  const Tensor mask = call.optional_tensor("mask", opts.mask);

  require_float(out);
  for (const Tensor* gradient : {&dout, &dx}) {
    expect_same_dtype(*gradient, out);
    expect_shape(*gradient, out.shape, "that of out");
  }
  expect_mask_dtype(mask);
  const int axis = read_axis(opts.axis, out);
  const Dims mask_strides = broadcast_strides(mask, out.shape);
  expect_no_overlap(dx, {&mask}, {&dout, &out});
  if (dx.empty()) return dispatch_nothing(call);

  const SoftmaxBackwardProblem problem{
      .dout = strided<1>(dout, {dout.strides[axis]}),
      .out = strided<1>(out, {out.strides[axis]}),
      .dx = strided<1>(dx, {dx.strides[axis]}),
      .mask = strided<1>(mask, {mask_strides[axis]}),
      .length = out.shape[axis],
      .rows = make_nest<SoftmaxBackwardProblem::kOperands>(
          out.shape.without(axis),
          {dout.strides.without(axis), out.strides.without(axis), dx.strides.without(axis),
           mask_strides.without(axis)},
          SoftmaxBackwardProblem::kDx),
      .scale = value_or(opts.scale, 1.0),
      .log = opts.log != 0,
  };
  call.note(axis, problem.scale, problem.log);
  const std::array<tune::Output, 1> outputs{{{&dx}}};
  dispatch(call, problem, outputs, describe_backward);
}

}  // namespace kops::ops
