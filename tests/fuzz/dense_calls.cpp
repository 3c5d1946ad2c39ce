// Matmul, add and softmax.
#include "calls.hpp"

namespace kops_fuzz {
namespace {

Shape draw_batch(Arguments& args) {
  Shape batch(args.choices.pick({0, 1, 0, 1, 2, 3, KOPS_MAX_RANK - 2}), 1);
  for (std::int64_t& extent : batch) {
    if (batch.size() <= 3 || args.choices.one_in(4)) extent = args.count();
  }
  return batch;
}

Shape draw_shape(Arguments& args) {
  Shape shape = draw_batch(args);
  for (int axis = args.choices.pick({1, 2}); axis > 0; --axis) {
    shape.push_back(args.length());
  }
  return shape;
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct ProductTypes {
  DLDataType a, b, out;
};

ProductTypes draw_product_types(Arguments& args) {
  return args.choices.pick<ProductTypes>({{kF32, kF32, kF32},
                                          {kBf16, kBf16, kBf16},
                                          {kBf16, kBf16, kF32},
                                          {kF16, kF16, kF16},
                                          {kF16, kF16, kF32},
                                          {kF64, kF64, kF64},
                                          {kI8, kI8, kI32},
                                          {kI8, kI8, kBf16},
                                          {kE4m3, kE5m2, kF16},
                                          {kE5m2, kE4m3, kF32}});
}

DLTensor* draw_scale(Arguments& args, std::int64_t count, const Shape& as_matrix) {
  if (!args.choices.coin()) return nullptr;
  return args.input(args.choices.pick<Shape>({{}, {1, 1}, {count}, as_matrix}), kF32);
}

kops_softmax_opts draw_softmax_options(Arguments& args, const Shape& shape, DLDataType type) {
  const std::int64_t rank = std::ssize(shape);
  return {.axis = {args.integer(args.choices.up_to(2 * rank - 1) - rank), args.choices.coin()},
          .scale = draw_factor(args),
          .bias = draw_bias(args, shape, type),
          .mask = draw_mask(args, shape),
          .log = args.choices.coin()};
}

}  // namespace

Call draw_matmul(Arguments& args) {
  const ProductTypes types = draw_product_types(args);
  const std::int64_t m = args.length(), n = args.length(), k = args.length();
  const Shape batch = draw_batch(args);
  Shape a_shape = joined(batch, {m, k}), b_shape = joined(batch, {k, n});
  Shape out_shape = joined(batch, {m, n});
  std::int64_t rows = m, columns = n;
  switch (args.choices.up_to(7)) {
    case 1: a_shape = joined(draw_broadcast(args, batch), {m, k}); break;
    case 2: b_shape = joined(draw_broadcast(args, batch), {k, n}); break;
    case 3: b_shape = {k, n}; break;
    case 4: a_shape = {k}, out_shape = joined(batch, {n}), rows = 1; break;
    case 5: b_shape = {k}, out_shape = joined(batch, {m}), columns = 1; break;
    default: break;
  }
  const DLTensor* a = args.input(a_shape, types.a);
  const DLTensor* b = args.input(b_shape, types.b);
  DLTensor* out = args.output(out_shape, types.out);

  kops_matmul_opts fields{.tf32 = args.choices.coin()};
  if (types.out.code != kDLInt || args.flaw()) {
    fields.alpha = draw_factor(args);
    fields.beta = args.choices.one_in(4) ? args.choices.any_real() : 0;
    fields.bias = draw_bias(args, out_shape, types.out);
    fields.activation = static_cast<std::int32_t>(args.integer(args.choices.up_to(4)));
    if (types.a.bits == 8 || args.flaw()) {
      fields.scale_a = draw_scale(args, rows, {rows, 1});
      fields.scale_b = draw_scale(args, columns, {1, columns});
    }
  }
  const auto* opts = draw_options(args, fields);
  return {"kops_matmul", [=](const kops_exec* exec) { return kops_matmul(a, b, out, opts, exec); }};
}

Call draw_add(Arguments& args) {
  const DLDataType type = draw_float(args);
  const Shape shape = draw_shape(args);
  DLTensor* x = args.input(shape, type);
  DLTensor* y = args.input(draw_broadcast(args, shape), type);
  DLTensor* out = args.output_like(x, shape, type);
  if (args.choices.coin()) std::swap(x, y);
  return {"kops_add", [=](const kops_exec* exec) { return kops_add(x, y, out, exec); }};
}

Call draw_softmax(Arguments& args) {
  const DLDataType type = draw_float(args);
  const Shape shape = draw_shape(args);
  DLTensor* x = args.input(shape, type);
  DLTensor* out = args.output_like(x, shape, type);
  const auto* opts = draw_options(args, draw_softmax_options(args, shape, type));
  return {"kops_softmax", [=](const kops_exec* exec) { return kops_softmax(x, out, opts, exec); }};
}

Call draw_softmax_backward(Arguments& args) {
  const DLDataType type = draw_float(args);
  const Shape shape = draw_shape(args);
  DLTensor* dout = args.input(shape, type);
  DLTensor* out = args.input(shape, type);
  DLTensor* dx = args.output_like(args.choices.pick({dout, out}), shape, type);
  const auto* opts = draw_options(args, draw_softmax_options(args, shape, type));
  return {"kops_softmax_backward",
          [=](const kops_exec* exec) { return kops_softmax_backward(dout, out, dx, opts, exec); }};
}

}  // namespace kops_fuzz
