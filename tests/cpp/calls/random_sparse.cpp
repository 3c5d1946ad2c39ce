#include "calls/random_specs.hpp"

namespace kops_test {
namespace {

/// Sizes whose first four are the batch, the heads, and the rows and columns of the grid.
Shape sparse_sizes(Draw& draw, std::int64_t block_size, std::int64_t largest_extent,
                   std::int64_t entry_nanoseconds) {
  return draw.sizes(
      {3, 4, 1024 / block_size, 2048 / block_size, largest_extent}, [=](const Shape& s) {
        const std::int64_t rows = s[2] * block_size;
        const std::int64_t columns = s[3] * block_size;
        return s[0] * s[1] *
               (rows * columns * (entry_nanoseconds + s[4] / 2) + 100 * (rows + columns) * s[4]);
      });
}

}  // namespace

SparseMatmulSpec random_sparse_matmul(Draw& draw) {
  const std::int64_t block_size = draw.block_size();
  const Shape sizes = sparse_sizes(draw, block_size, 600, 60);
  SparseMatmulSpec spec{.product = draw.pick(kProducts),
                        .type = draw.tensor_core_type(),
                        .pattern = draw.pattern(block_size, sizes[1], {sizes[2], sizes[3]}),
                        .batch = draw.extent(sizes[0]),
                        .heads = sizes[1],
                        .extent = draw.extent(sizes[4], 8),
                        .transpose_sparse = draw.one_in(2),
                        .tf32 = draw.one_in(2),
                        .a_broadcast = {draw.one_in(5), draw.one_in(5)},
                        .b_broadcast = {draw.one_in(5), draw.one_in(5)},
                        .fewest_axes = draw.one_in(3),
                        .a_layout = draw.input_layout(),
                        .b_layout = draw.input_layout(),
                        .out_layout = draw.output_layout(),
                        .seed = draw.bits()};
  for (Layout* layout : {&spec.a_layout, &spec.b_layout, &spec.out_layout}) {
    if (draw.one_in(4)) *layout = kTransposed;
  }
  return spec;
}

SparseSoftmaxSpec random_sparse_softmax(Draw& draw) {
  const std::int64_t block_size = draw.block_size();
  const Shape sizes = sparse_sizes(draw, block_size, 1, 200);
  SparseSoftmaxSpec spec{.type = draw.pick(kFloatTypes),
                         .pattern = draw.pattern(block_size, sizes[1], {sizes[2], sizes[3]}),
                         .batch = draw.extent(sizes[0]),
                         .heads = sizes[1],
                         .causal = draw.one_in(3),
                         .nan_if_hidden = draw.one_in(4),
                         .fewest_axes = draw.one_in(3),
                         .x_layout = draw.input_layout(),
                         .out_layout = draw.output_layout(),
                         .in_place = draw.one_in(4),
                         .seed = draw.bits()};
  const Shape dense = spec.pattern.dense_shape(spec.batch, spec.heads);
  if (draw.one_in(2)) spec.scale = draw.uniform(-2, 2);
  if (draw.one_in(2)) spec.q_position = draw.between(-dense[2], dense[3]);
  spec.bias = draw.bias(dense, spec.type);
  spec.key_bias = draw.bias({dense[0], dense[3]}, spec.type);
  spec.mask = draw.mask(dense);
  if (draw.one_in(2)) {
    spec.edit = [seed = draw.bits()](const SparseSoftmaxTensors& given) {
      hide_some(given.key_bias, seed);
    };
  }
  return spec;
}

SparseSoftmaxBackwardSpec random_sparse_softmax_backward(Draw& draw) {
  using Spec = SparseSoftmaxBackwardSpec;
  return {.forward = random_sparse_softmax(draw),
          .dout_layout = draw.input_layout(),
          .dx_layout = draw.output_layout(),
          .in_place = draw.pick({Spec::kApart, Spec::kApart, Spec::kOverDout, Spec::kOverOut})};
}

}  // namespace kops_test
