// SDD, DSD and DDS. Transposing turns the last into the second, so kernels know only two.
#include <utility>

#include "core/error.hpp"
#include "core/sparse_matmul_problem.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/operations.hpp"
#include "ops/overlap.hpp"
#include "ops/sparse_arguments.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

/// A tensor of the product, with the dense [Z, H, rows, columns] that it is or stands for.
struct Operand {
  Tensor tensor;
  Dims shape;

  [[nodiscard]] Strided<4> view(bool transposed) const {
    return transposed ? kops::transposed(strided<4>(tensor)) : strided<4>(tensor);
  }
};

class Product {
 public:
  Operand a, b, out;

  Product(Call& call, const SparseProductTensors& given, SparseProduct kind,
          const kops_sparse_matmul_opts& opts)
      : a{call.tensor("a", given.a), {}},
        b{call.tensor("b", given.b), {}},
        out{call.tensor("out", given.out), {}},
        layout_(read_layout(call, given.layout)),
        transposed_(opts.transpose_sparse != 0) {
    sparse_ = std::array{&out, &a, &b}[static_cast<int>(kind)];
    require_float(a.tensor);
    expect_same_dtype(b.tensor, a.tensor);
    expect_same_dtype(out.tensor, a.tensor);
    read_shapes();
    check_matrices();
    check_batches();
    expect_no_overlap(out.tensor, {&a.tensor, &b.tensor});
    call.note(transposed_, opts.tf32 != 0);
  }

  [[nodiscard]] const kops_layout& layout() const { return layout_; }

 private:
  void read_shapes() {
    std::int64_t dense_heads = 1;
    for (Operand* operand : {&a, &b, &out}) {
      if (operand == sparse_) continue;
      operand->shape = four_axes(operand->tensor, "[Z, H, rows, columns]");
      if (operand->shape[1] != 1) dense_heads = operand->shape[1];
    }
    const kops_layout_info& info = layout_.info();
    const std::int64_t heads = count_sparse_heads(sparse_->tensor, layout_, dense_heads);
    const std::int64_t batch = sparse_->tensor.rank() == 4 ? sparse_->tensor.shape[0] : 1;
    sparse_->shape = {batch, heads, info.rows * info.block_size, info.columns * info.block_size};
    if (transposed_) std::swap(sparse_->shape[2], sparse_->shape[3]);
  }

  /// The operand's name and shape, and for the sparse one what it stands for.
  [[nodiscard]] std::string explain(const Operand& operand) const {
    std::string given = concat(operand.tensor.name, " ", operand.tensor.shape);
    if (&operand != sparse_) return given;
    return concat(given, ", which ", describe(layout_), transposed_ ? ", transposed," : "",
                  " makes ", operand.shape);
  }

  /// The layout is trusted, so the blame falls on a dense operand.
  void expect_equal(const Operand& first, int first_axis, const Operand& second,
                    int second_axis) const {
    if (first.shape[first_axis] == second.shape[second_axis]) return;
    if (&second == sparse_) return expect_equal(second, second_axis, first, first_axis);
    constexpr std::array kAxes{" batch entries", " heads", " rows", " columns"};
    invalid(second.tensor.name, ": expected ", first.shape[first_axis], kAxes[second_axis],
            " to go with ", explain(first), ", got ", second.tensor.shape);
  }

  void check_matrices() const {
    expect_equal(a, 3, b, 2);
    expect_equal(a, 2, out, 2);
    expect_equal(b, 3, out, 3);
  }

  [[nodiscard]] bool spreads_over_heads(const Operand& input) const {
    return input.shape[1] == 1 && &input != sparse_;
  }

  void check_batches() const {
    // The inputs first, since a binding's caller may never have passed `out`.
    if (a.shape[0] != 1 && b.shape[0] != 1) expect_equal(a, 0, b, 0);
    if (!spreads_over_heads(a) && !spreads_over_heads(b)) expect_equal(a, 1, b, 1);
    for (const Operand* input : {&a, &b}) {
      if (input->shape[0] != 1) expect_equal(*input, 0, out, 0);
      if (!spreads_over_heads(*input)) expect_equal(*input, 1, out, 1);
    }
  }

  const kops_layout& layout_;
  bool transposed_;
  Operand* sparse_ = nullptr;
};

void describe_sdd(const SddProblem& problem, TuningKey& key) {
  describe_layout(*problem.layout, problem.layout->by_row, key);
  key.size("matrices", problem.batch * problem.heads)
      .size("k", problem.k)
      .operand("a", problem.a)
      .operand("b", problem.b)
      .operand("out", problem.out)
      .feature("tf32", problem.tf32);
}

void describe_dsd(const DsdProblem& problem, TuningKey& key) {
  describe_layout(*problem.layout, problem.walk(), key);
  key.size("matrices", problem.batch * problem.heads)
      .size("n", problem.n)
      .operand("sparse", problem.sparse)
      .operand("dense", problem.dense)
      .operand("out", problem.out)
      .feature("tf32", problem.tf32);
}

}  // namespace

void sparse_matmul(SparseProduct kind, const SparseProductTensors& given,
                   const kops_sparse_matmul_opts& opts, const kops_exec& exec) {
  // DDS shares its tuning with DSD, whose problem it becomes.
  Call call(kind == SparseProduct::sdd ? "sparse_sdd" : "sparse_dsd", exec);
  call.note(kind);
  const Product product(call, given, kind, opts);
  const Operand& out = product.out;
  if (out.tensor.empty()) return dispatch_nothing(call);

  // (a b)' = b' a', which makes the sparse tensor the result as it is stored, or the left operand.
  const bool transposed = opts.transpose_sparse != 0;
  const bool mirrored = kind == SparseProduct::sdd ? transposed : kind == SparseProduct::dds;
  const Operand& left = mirrored ? product.b : product.a;
  const Operand& right = mirrored ? product.a : product.b;
  const LayoutPlan* plan = &layout_plan(call, product.layout());
  const bool tf32 = opts.tf32 != 0 && out.tensor.dtype == DType::f32;
  const std::array<tune::Output, 1> outputs{{{&out.tensor}}};

  if (kind == SparseProduct::sdd) {
    const SddProblem problem{.batch = out.shape[0],
                             .heads = out.shape[1],
                             .k = product.a.shape[3],
                             .a = left.view(mirrored),
                             .b = right.view(mirrored),
                             .out = out.view(false),
                             .layout = plan,
                             .tf32 = tf32};
    return dispatch(call, problem, outputs, describe_sdd);
  }
  const DsdProblem problem{.batch = out.shape[0],
                           .heads = out.shape[1],
                           .n = out.shape[mirrored ? 2 : 3],
                           .sparse = left.view(transposed != mirrored),
                           .dense = right.view(mirrored),
                           .out = out.view(mirrored),
                           .layout = plan,
                           .transposed = transposed != mirrored,
                           .tf32 = tf32};
  dispatch(call, problem, outputs, describe_dsd);
}

}  // namespace kops::ops
