#include "core/add_problem.hpp"
#include "core/error.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/operations.hpp"
#include "ops/overlap.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

AddProblem make_problem(const Tensor& x, const Tensor& y, const Tensor& out) {
  auto rows = make_nest<AddProblem::kOperands>(
      out.shape, {broadcast_strides(x, out.shape), broadcast_strides(y, out.shape), out.strides},
      AddProblem::kOut);

  // The innermost loop becomes the row. A single element counts as contiguous.
  std::int64_t length = 1;
  decltype(rows)::Offsets steps{1, 1, 1};
  if (rows.rank > 0) {
    length = rows.extent[rows.rank - 1];
    steps = rows.stride[rows.rank - 1];
    rows.pop();
  }
  return {.x = strided<1>(x, {steps[AddProblem::kX]}),
          .y = strided<1>(y, {steps[AddProblem::kY]}),
          .out = strided<1>(out, {steps[AddProblem::kOut]}),
          .length = length,
          .rows = rows};
}

void describe(const AddProblem& problem, TuningKey& key) {
  key.size("rows", problem.rows.count)
      .size("length", problem.length)
      .operand("x", problem.x, problem.rows, AddProblem::kX)
      .operand("y", problem.y, problem.rows, AddProblem::kY)
      .operand("out", problem.out, problem.rows, AddProblem::kOut);
}

}  // namespace

void add(const DLTensor* x_given, const DLTensor* y_given, const DLTensor* out_given,
         const kops_exec& exec) {
  Call call("add", exec);
  const Tensor x = call.tensor("x", x_given);
  const Tensor y = call.tensor("y", y_given);
  const Tensor out = call.tensor("out", out_given);

  require_float(x);
  expect_same_dtype(y, x);
  expect_same_dtype(out, x);
  const std::optional<Dims> shape = broadcast_shapes(x.shape, y.shape);
  if (!shape) invalid("y: expected a shape that broadcasts with x ", x.shape, ", got ", y.shape);
  expect_shape(out, *shape, "x and y broadcast together");
  expect_no_overlap(out, {}, {&x, &y});
  if (out.empty()) return dispatch_nothing(call);

  const AddProblem problem = make_problem(x, y, out);
  const std::array<tune::Output, 1> outputs{{{&out}}};
  dispatch(call, problem, outputs, describe);
}

}  // namespace kops::ops
