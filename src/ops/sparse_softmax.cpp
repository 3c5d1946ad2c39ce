#include <limits>

#include "core/sparse_softmax_problem.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/operations.hpp"
#include "ops/options.hpp"
#include "ops/overlap.hpp"
#include "ops/sparse_arguments.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

/// The [Z, H, M, N] that a sparse tensor stands for. `heads` is a guess for when it cannot tell.
Dims dense_shape(const Tensor& sparse, const kops_layout& layout, std::int64_t heads) {
  const kops_layout_info& info = layout.info();
  return {sparse.rank() == 4 ? sparse.shape[0] : 1, count_sparse_heads(sparse, layout, heads),
          info.rows * info.block_size, info.columns * info.block_size};
}

std::int64_t heads_of(const Tensor& term) {
  return term.rank() >= 3 ? term.shape[-3] : 1;
}

int read_diagonal(const kops_sparse_softmax_opts& opts, const Dims& dense) {
  constexpr std::int64_t kLimit = SparseSoftmaxProblem::kNotCausal;
  if (opts.causal == 0) return kLimit;
  const std::int64_t position = value_or(opts.q_position, dense[3] - dense[2]);
  return static_cast<int>(clamp_to(position, -kLimit, kLimit));
}

void describe_forward(const SparseSoftmaxProblem& problem, TuningKey& key) {
  describe_layout(*problem.layout, problem.layout->by_row, key);
  key.size("matrices", problem.batch * problem.heads)
      .operand("x", problem.x)
      .operand("out", problem.out)
      .operand("bias", problem.bias)
      .operand("key_bias", problem.key_bias)
      .operand("mask", problem.mask)
      .feature("causal", problem.diagonal != SparseSoftmaxProblem::kNotCausal);
}

void describe_backward(const SparseSoftmaxBackwardProblem& problem, TuningKey& key) {
  describe_layout(*problem.layout, problem.layout->by_row, key);
  key.size("matrices", problem.batch * problem.heads)
      .operand("dout", problem.dout)
      .operand("out", problem.out)
      .operand("dx", problem.dx);
}

}  // namespace

void sparse_softmax(const DLTensor* x_given, const kops_layout* layout_given,
                    const DLTensor* out_given, const kops_sparse_softmax_opts& opts,
                    const kops_exec& exec) {
  Call call("sparse_softmax", exec);
  const Tensor x = call.tensor("x", x_given);
  const Tensor out = call.tensor("out", out_given);
  const Tensor bias = call.optional_tensor("bias", opts.bias);
  const Tensor key_bias = call.optional_tensor("key_bias", opts.key_bias);
  const Tensor mask = call.optional_tensor("mask", opts.mask);
  const kops_layout& layout = read_layout(call, layout_given);

  require_float(x);
  expect_same_dtype(out, x);
  expect_bias_dtype(bias, x.dtype);
  expect_bias_dtype(key_bias, x.dtype);
  expect_mask_dtype(mask);
  const Dims dense = dense_shape(x, layout, heads_of(heads_of(bias) != 1 ? bias : mask));
  expect_shape(out, x.shape, "that of x");
  const Dims bias_strides = broadcast_strides(bias, dense);
  const Dims key_bias_strides = broadcast_strides(key_bias, {dense[0], dense[3]});
  const Dims mask_strides = broadcast_strides(mask, dense);
  expect_no_overlap(out, {&bias, &key_bias, &mask}, {&x});
  if (out.empty()) return dispatch_nothing(call);

  const SparseSoftmaxProblem problem{
      .batch = dense[0],
      .heads = dense[1],
      .x = strided<4>(x),
      .out = strided<4>(out),
      .bias = strided<4>(bias, bias_strides),
      .mask = strided<4>(mask, mask_strides),
      .key_bias = strided<2>(key_bias, key_bias_strides),
      .layout = &layout_plan(call, layout),
      .scale = value_or(opts.scale, 1.0),
      .diagonal = read_diagonal(opts, dense),
      .hidden_row = opts.nan_if_hidden != 0 ? std::numeric_limits<float>::quiet_NaN() : 0,
  };
  call.note(problem.scale, problem.diagonal);
  const std::array<tune::Output, 1> outputs{{{&out}}};
  dispatch(call, problem, outputs, describe_forward);
}

void sparse_softmax_backward(const DLTensor* dout_given, const DLTensor* out_given,
                             const kops_layout* layout_given, const DLTensor* dx_given,
                             const kops_sparse_softmax_opts& opts, const kops_exec& exec) {
  Call call("sparse_softmax_backward", exec);
  const Tensor dout = call.tensor("dout", dout_given);
  const Tensor out = call.tensor("out", out_given);
  const Tensor dx = call.tensor("dx", dx_given);
  const kops_layout& layout = read_layout(call, layout_given);

  require_float(out);
  const Dims dense = dense_shape(out, layout, 1);
  for (const Tensor* gradient : {&dout, &dx}) {
    expect_same_dtype(*gradient, out);
    expect_shape(*gradient, out.shape, "that of out");
  }
  expect_no_overlap(dx, {}, {&dout, &out});
  if (dx.empty()) return dispatch_nothing(call);

  const SparseSoftmaxBackwardProblem problem{
      .batch = dense[0],
      .heads = dense[1],
      .dout = strided<4>(dout),
      .out = strided<4>(out),
      .dx = strided<4>(dx),
      .layout = &layout_plan(call, layout),
      .scale = value_or(opts.scale, 1.0),
  };
  call.note(problem.scale);
  const std::array<tune::Output, 1> outputs{{{&dx}}};
  dispatch(call, problem, outputs, describe_backward);
}

}  // namespace kops::ops
