#include "core/error.hpp"
#include "core/matmul_problem.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/operations.hpp"
#include "ops/overlap.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

constexpr const char* kSupportedTypes =
    "f16 or bf16 to the same or f32; f32 to f32; f64 to f64; int8 to int32; "
    "int8 or fp8 (e4m3fn, e5m2) to f16, bf16 or f32";

struct Arguments {
  Tensor a, b, out, bias, scale_a, scale_b;
};

bool is_quantised(DType dtype) {
  return dtype == DType::i8 || is_fp8(dtype);
}

bool can_give(DType input, DType result) {
  if (is_quantised(input)) {
    return is_half(result) || result == DType::f32 || (input == DType::i8 && result == DType::i32);
  }
  return result == input || (is_half(input) && result == DType::f32);
}

void check_types(const Arguments& args) {
  const auto& [a, b, out, bias, scale_a, scale_b] = args;
  if (!is_quantised(a.dtype) && !is_float(a.dtype)) {
    unsupported("a: expected a type that multiplies (", kSupportedTypes, "), got ", a.dtype);
  }
  if (b.dtype != a.dtype && !(is_fp8(a.dtype) && is_fp8(b.dtype))) {
    invalid("b: expected type ", a.dtype, " like a, got ", b.dtype, "; matmul takes ",
            kSupportedTypes);
  }
  if (!can_give(a.dtype, out.dtype)) {
    invalid("out: expected a type that ", a.dtype, " inputs give, got ", out.dtype,
            "; matmul takes ", kSupportedTypes);
  }
  expect_bias_dtype(bias, out.dtype);
  for (const Tensor* scale : {&scale_a, &scale_b}) {
    if (*scale && !is_quantised(a.dtype)) {
      invalid(scale->name, ": expected int8 or fp8 inputs to scale, got ", a.dtype, "; use alpha");
    }
    expect_dtype(*scale, {DType::f32});
  }
}

void check_integer_result(const MatmulProblem& problem) {
  if (problem.out.dtype != DType::i32) return;
  const auto refuse = [](const char* option, bool given) {
    if (given) invalid(option, ": expected a float out to apply it to, got int32");
  };
  refuse("alpha", problem.alpha != 1);
  refuse("beta", problem.beta != 0);
  refuse("bias", problem.bias.present);
  refuse("scale_a", problem.scale_a.present);
  refuse("scale_b", problem.scale_b.present);
  refuse("activation", problem.activation != Activation::none);
}

Activation read_activation(std::int32_t given) {
  if (given < KOPS_ACTIVATION_NONE || given > KOPS_ACTIVATION_SILU) {
    invalid("activation: expected a kops_activation (0 to 4), got ", given);
  }
  return static_cast<Activation>(given);
}

/// A scale for each of `count` rows or columns, or one for all. `matrix` is its two-axis spelling.
Strided<1> read_scale(const Tensor& scale, std::int64_t count, const Dims& matrix) {
  if (!scale || scale.count() == 1) return strided<1>(scale, {0});
  if (scale.shape != Dims{count} && scale.shape != matrix) {
    invalid(scale.name, ": expected one value, or shape ", Dims{count}, " or ", matrix, ", got ",
            scale.shape);
  }
  return strided<1>(scale, {matrix[0] == 1 ? scale.strides[-1] : scale.strides[0]});
}

Dims batch_shape(const Tensor& tensor) {
  return tensor.shape.first(std::max(tensor.rank() - 2, 0));
}

/// An input's strides over the last `count` batch axes, of which it may lack the first ones.
Dims batch_strides(const Tensor& input, int count) {
  Dims strides;
  for (int axis = input.rank() - 2 - count; axis < input.rank() - 2; ++axis) {
    strides.push_back(axis < 0 ? 0 : input.strides[axis]);
  }
  return strides;
}

/// NumPy's rules: a vector `a` is one row and a vector `b` one column, and `out` lacks that axis.
struct Geometry {
  bool has_rows = false, has_columns = false;
  std::int64_t m = 1, n = 1, k = 0;
  Dims batch, result;

  Geometry(const Tensor& a, const Tensor& b) : has_rows(a.rank() > 1), has_columns(b.rank() > 1) {
    for (const Tensor* input : {&a, &b}) {
      if (input->rank() == 0) invalid(input->name, ": expected at least 1 axis, got shape []");
    }
    k = a.shape[-1];
    if (b.shape[has_columns ? -2 : -1] != k) {
      invalid("b: expected ", k, " rows to match the columns of a ", a.shape, ", got ", b.shape);
    }
    const std::optional<Dims> common = broadcast_shapes(batch_shape(a), batch_shape(b));
    if (!common) {
      invalid("b: expected batch axes that broadcast with those of a ", a.shape, ", got ", b.shape);
    }
    batch = result = *common;
    if (has_rows) result.push_back(m = a.shape[-2]);
    if (has_columns) result.push_back(n = b.shape[-1]);
  }

  /// The row and column strides among those of something shaped like the result.
  [[nodiscard]] Dims matrix_strides(const Dims& strides) const {
    return {has_rows ? strides[batch.size()] : 0, has_columns ? strides[-1] : 0};
  }
};

/// Batches that share `b` are one taller product, when their rows follow on from each other.
void fold_batches_into_rows(MatmulProblem& problem) {
  auto& batches = problem.batches;
  while (batches.rank > 0 && problem.scale_a.stride[0] == 0) {
    const auto& step = batches.stride[batches.rank - 1];
    if (step[MatmulProblem::kB] != 0) return;
    const std::array<std::pair<Strided<2>*, std::int64_t>, 3> stacked{{
        {&problem.a, step[MatmulProblem::kA]},
        {&problem.out, step[MatmulProblem::kOut]},
        {&problem.bias, step[MatmulProblem::kBias]},
    }};
    for (const auto& [matrix, batch_stride] : stacked) {
      if (problem.m > 1 && batch_stride != problem.m * matrix->stride[0]) return;
    }
    for (const auto& [matrix, batch_stride] : stacked) {
      matrix->stride[0] = batch_stride / problem.m;
    }
    problem.m *= batches.extent[batches.rank - 1];
    batches.pop();
  }
}

void describe(const MatmulProblem& problem, TuningKey& key) {
  key.size("batch", problem.batches.count)
      .size("m", problem.m)
      .size("n", problem.n)
      .size("k", problem.k)
      .operand("a", problem.a, problem.batches, MatmulProblem::kA)
      .operand("b", problem.b, problem.batches, MatmulProblem::kB)
      .operand("out", problem.out, problem.batches, MatmulProblem::kOut)
      .operand("bias", problem.bias, problem.batches, MatmulProblem::kBias)
      .operand("scale_a", problem.scale_a)
      .operand("scale_b", problem.scale_b)
      .feature("beta", problem.beta != 0)
      .feature("tf32", problem.tf32);
  if (problem.activation != Activation::none) {
    constexpr std::array kNames{"none", "relu", "gelu", "gelu_tanh", "silu"};
    key.exact("activation", kNames[static_cast<int>(problem.activation)]);
  }
}

}  // namespace

void matmul(const DLTensor* a_given, const DLTensor* b_given, const DLTensor* out_given,
            const kops_matmul_opts& opts, const kops_exec& exec) {
  Call call("matmul", exec);
  const Arguments args{
      call.tensor("a", a_given),
      call.tensor("b", b_given),
      call.tensor("out", out_given),
      call.optional_tensor("bias", opts.bias),
      call.optional_tensor("scale_a", opts.scale_a),
      call.optional_tensor("scale_b", opts.scale_b),
  };
  const auto& [a, b, out, bias, scale_a, scale_b] = args;

  check_types(args);
  const Geometry geometry(a, b);
  expect_shape(out, geometry.result, "that of a @ b");
  const Dims bias_strides = broadcast_strides(bias, out.shape);
  MatmulProblem problem{
      .m = geometry.m,
      .n = geometry.n,
      .k = geometry.k,
      .a = strided<2>(a),
      .b = geometry.has_columns ? strided<2>(b) : strided<2>(b, {b.strides[0], 0}),
      .out = strided<2>(out, geometry.matrix_strides(out.strides)),
      .bias = strided<2>(bias, geometry.matrix_strides(bias_strides)),
      .scale_a = read_scale(scale_a, geometry.m, {geometry.m, 1}),
      .scale_b = read_scale(scale_b, geometry.n, {1, geometry.n}),
      .batches = {},
      .alpha = opts.alpha.is_set != 0 ? opts.alpha.value : 1.0,
      .beta = opts.beta,
      .activation = read_activation(opts.activation),
      .tf32 = opts.tf32 != 0 && a.dtype == DType::f32,
  };
  check_integer_result(problem);
  expect_no_overlap(out, {&a, &b, &bias, &scale_a, &scale_b});
  if (out.empty()) return dispatch_nothing(call);

  if (const int rank = geometry.batch.size(); rank > 0) {
    problem.batches =
        make_nest<MatmulProblem::kOperands>(geometry.batch,
                                            {batch_strides(a, rank), batch_strides(b, rank),
                                             out.strides.first(rank), bias_strides.first(rank)},
                                            MatmulProblem::kOut);
    fold_batches_into_rows(problem);
  }

  call.note(problem.alpha, problem.beta, problem.activation, problem.tf32);
  const std::array<tune::Output, 1> outputs{{{&out, problem.beta != 0}}};
  const std::array inputs{&a, &b};
  dispatch(call, ProblemSearch<MatmulProblem>(call, problem, outputs, describe, inputs));
}

}  // namespace kops::ops
