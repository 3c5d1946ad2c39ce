// The block-sparse products and softmax.
#include "calls.hpp"

namespace kops_fuzz {
namespace {

/// A layout, with the shapes of a sparse tensor and of the matrices that it stands for.
struct Sparse {
  DLDataType type;
  std::int64_t batch, heads, rows = 0, columns = 0;
  const kops_layout* layout = nullptr;
  Shape stored;

  explicit Sparse(Arguments& args)
      : type(draw_float(args)), batch(args.count()), heads(args.count()) {
    const std::int64_t block = draw_block_size(args);
    const std::int64_t block_rows = args.choices.pick({1, 2, 3, 5, 9, 0});
    const std::int64_t block_columns = args.choices.pick({1, 2, 3, 5, 9, 0});
    const bool shared = !args.choices.coin() || heads > 16;
    layout = draw_layout(args, shared ? std::nullopt : std::optional(heads), block_rows,
                         block_columns, block);
    kops_layout_info info = KOPS_LAYOUT_INFO_INIT;
    if (layout != nullptr) kops_layout_describe(layout, &info);
    rows = block_rows * block;
    columns = block_columns * block;
    stored = {batch, times(info.blocks, shared ? heads : 1), block, block};
    if (batch == 1 && args.choices.coin()) stored.erase(stored.begin());
  }

  [[nodiscard]] Shape dense(std::int64_t height, std::int64_t width) const {
    return {batch, heads, height, width};
  }
};

/// A dense input, which may be shared by the batch.
DLTensor* draw_operand(Arguments& args, Shape shape, DLDataType type) {
  if (args.choices.one_in(4)) shape.erase(shape.begin());
  return args.input(shape, type);
}

}  // namespace

Call draw_sparse_product(Arguments& args) {
  const Sparse sparse(args);
  const kops_sparse_matmul_opts fields{.transpose_sparse = args.choices.coin(),
                                       .tf32 = args.choices.coin()};
  const std::int64_t rows = fields.transpose_sparse != 0 ? sparse.columns : sparse.rows;
  const std::int64_t columns = fields.transpose_sparse != 0 ? sparse.rows : sparse.columns;
  const std::int64_t free = args.length();
  const auto* opts = draw_options(args, fields);
  const auto bind = [&](const char* name, auto function, DLTensor* a, DLTensor* b,
                        const Shape& result) {
    DLTensor* out = args.output(result, sparse.type);
    return Call{name, [=, layout = sparse.layout](const kops_exec* exec) {
                  return function(a, b, layout, out, opts, exec);
                }};
  };

  const std::int64_t kind = args.choices.up_to(2);
  if (kind == 0) {
    DLTensor* a = args.input(sparse.dense(rows, free), sparse.type);
    DLTensor* b = draw_operand(args, sparse.dense(free, columns), sparse.type);
    return bind("kops_sparse_sdd", kops_sparse_sdd, a, b, sparse.stored);
  }
  DLTensor* stored = args.input(sparse.stored, sparse.type);
  if (kind == 1) {
    DLTensor* b = draw_operand(args, sparse.dense(columns, free), sparse.type);
    return bind("kops_sparse_dsd", kops_sparse_dsd, stored, b, sparse.dense(rows, free));
  }
  DLTensor* a = draw_operand(args, sparse.dense(free, rows), sparse.type);
  return bind("kops_sparse_dds", kops_sparse_dds, a, stored, sparse.dense(free, columns));
}

Call draw_sparse_softmax(Arguments& args) {
  const Sparse sparse(args);
  DLTensor* x = args.input(sparse.stored, sparse.type);
  DLTensor* out = args.output_like(x, sparse.stored, sparse.type);
  const Shape scores = sparse.dense(sparse.rows, sparse.columns);
  const auto* opts = draw_options(
      args, kops_sparse_softmax_opts{
                .scale = draw_factor(args),
                .bias = draw_bias(args, scores, sparse.type),
                .key_bias = draw_bias(args, {sparse.batch, sparse.columns}, sparse.type),
                .mask = draw_mask(args, scores),
                .causal = args.choices.coin(),
                .q_position = {args.choices.any_integer(), args.choices.coin()},
                .nan_if_hidden = args.choices.coin()});
  return {"kops_sparse_softmax", [=, layout = sparse.layout](const kops_exec* exec) {
            return kops_sparse_softmax(x, layout, out, opts, exec);
          }};
}

Call draw_sparse_softmax_backward(Arguments& args) {
  const Sparse sparse(args);
  DLTensor* dout = args.input(sparse.stored, sparse.type);
  DLTensor* out = args.input(sparse.stored, sparse.type);
  DLTensor* dx = args.output_like(args.choices.pick({dout, out}), sparse.stored, sparse.type);
  const auto* opts = draw_options(args, kops_sparse_softmax_opts{.scale = draw_factor(args)});
  return {"kops_sparse_softmax_backward", [=, layout = sparse.layout](const kops_exec* exec) {
            return kops_sparse_softmax_backward(dout, out, layout, dx, opts, exec);
          }};
}

}  // namespace kops_fuzz
