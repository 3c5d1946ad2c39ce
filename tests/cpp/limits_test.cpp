// Sizes at which 32-bit offsets and launch grids give out.
#include "calls/add.hpp"
#include "calls/append.hpp"
#include "calls/attention_backward.hpp"
#include "calls/matmul.hpp"
#include "calls/merge.hpp"
#include "calls/softmax.hpp"
#include "calls/sparse_matmul.hpp"
#include "calls/sparse_softmax.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

class Limits : public DeviceTest {};
KOPS_RUN_ON_EACH_DEVICE(Limits);

constexpr std::array kLargeBatches{65535, 65536, 70000};

TEST_P(Limits, AddWithOffsetsPast32BitsHuge) {
  const Layout far{.far_axis = -2};
  check(AddSpec{.type = Type::f16, .x = {3, 200}, .x_layout = far, .out_layout = far});
  check(AddSpec{.type = Type::f16, .x = {3}, .y_layout = {.far_axis = -1}});
}

TEST_P(Limits, SoftmaxWithOffsetsPast32BitsHuge) {
  const Layout far{.far_axis = -2};
  for (const int axis : {0, 1}) {
    const SoftmaxSpec spec{
        .type = Type::f16, .shape = {3, 200}, .axis = axis, .x_layout = far, .out_layout = far};
    check(spec);
    check(SoftmaxBackwardSpec{.forward = spec, .dx_layout = far});
  }
  const Operand operand{.shape = {3, 200}, .layout = far};
  check(SoftmaxSpec{.type = Type::f16, .shape = {3, 200}, .bias = operand, .mask = operand});
}

TEST_P(Limits, MatmulWithOffsetsPast32BitsHuge) {
  for (const auto tensor :
       {&MatmulSpec::a_layout, &MatmulSpec::b_layout, &MatmulSpec::out_layout}) {
    for (const int axis : {-3, -2}) {
      MatmulSpec spec{.type = Type::f16, .a = {2, 3, 16}, .b = {2, 16, 64}};
      spec.*tensor = {.far_axis = axis};
      check(spec);
    }
  }
}

TEST_P(Limits, AttentionWithOffsetsPast32BitsHuge) {
  for (const int axis : {-4, -3, -2}) {
    const Layout far{.far_axis = axis};
    check(AttentionSpec{.queries = batched(2, 5), .q_layout = far, .out_layout = far});
    check(AttentionSpec{.queries = batched(2, 5), .k_layout = far, .v_layout = far});
  }
  // Rows that lie as far apart as the decoding kernel takes.
  const Layout rows{.far_axis = -3};
  check(AttentionSpec{
      .queries = batched(1, 1), .keys = batched(1, 40), .k_layout = rows, .v_layout = rows});
  const Operand scores{.shape = {2, 5, 5}, .layout = rows};
  check(AttentionSpec{
      .queries = batched(1, 5), .bias = scores, .mask = scores, .lse_layout = {.far_axis = -2}});
}

TEST_P(Limits, AttentionBackwardWithOffsetsPast32BitsHuge) {
  for (const int axis : {-4, -3, -2}) {
    const Layout far{.far_axis = axis};
    check(BackwardSpec{.forward = {.queries = batched(2, 5), .q_layout = far, .out_layout = far},
                       .dout_layout = far,
                       .dq_layout = far});
    check(BackwardSpec{.forward = {.queries = batched(2, 5), .k_layout = far, .v_layout = far},
                       .dk_layout = far,
                       .dv_layout = far});
  }
  const Layout far{.far_axis = -2};
  check(BackwardSpec{.forward = {.queries = batched(1, 5),
                                 .bias = Operand{.shape = {2, 5, 5}, .layout = far},
                                 .lse_layout = far},
                     .dbias_layout = far});
}

TEST_P(Limits, MergeAndAppendWithOffsetsPast32BitsHuge) {
  const Layout far{.far_axis = -4};
  check(MergeSpec{.part_layout = far, .out_layout = far});
  check(AppendSpec{
      .rows = batched(2, 3), .cache_lens = {5, 30}, .rows_layout = far, .cache_layout = far});
}

TEST_P(Limits, PagesWithOffsetsPast32BitsHuge) {
  const Layout far{.far_axis = -4};
  check(AttentionSpec{.queries = batched(3, 1),
                      .keys = paged(16, {32, 20, 31}),
                      .k_layout = far,
                      .v_layout = far,
                      .edit = [](const AttentionTensors& tensors) {
                        const std::int64_t last_page = tensors.k.shape()[0] - 1;
                        tensors.page_table.set({0, 1}, static_cast<double>(last_page));
                        tensors.k.slice(0, last_page, 1).randomize(1);
                        tensors.v.slice(0, last_page, 1).randomize(2);
                      }});
}

TEST_P(Limits, SparseMatmulWithOffsetsPast32BitsHuge) {
  for (const Product product : kProducts) {
    for (const int axis : {-4, -3, -2}) {
      // One at a time, since the fast kernels decline some and would then miss the others.
      for (const auto tensor : {&SparseMatmulSpec::a_layout, &SparseMatmulSpec::b_layout,
                                &SparseMatmulSpec::out_layout}) {
        SparseMatmulSpec spec{
            .product = product, .pattern = random_pattern(16, {2, 2, 2}, 0.8), .batch = 2};
        spec.*tensor = {.far_axis = axis};
        check(spec);
      }
    }
  }
}

TEST_P(Limits, SparseSoftmaxWithOffsetsPast32BitsHuge) {
  const Pattern pattern = random_pattern(16, {2, 2, 2}, 0.8);
  for (const int axis : {-4, -3, -2}) {
    const Layout far{.far_axis = axis};
    const SparseSoftmaxSpec spec{
        .pattern = pattern, .batch = 2, .x_layout = far, .out_layout = far};
    check(spec);
    check(SparseSoftmaxBackwardSpec{.forward = spec, .dx_layout = far});
    const Operand term{.shape = {2, 2, 32, 32}, .layout = far};
    const Operand key_bias{.shape = {2, 32}, .layout = far};
    check(SparseSoftmaxSpec{
        .pattern = pattern, .batch = 2, .bias = term, .key_bias = key_bias, .mask = term});
  }
}

TEST_P(Limits, SparseAttentionWithOffsetsPast32BitsHuge) {
  for (const int axis : {-4, -3}) {
    const Layout far{.far_axis = axis};
    const AttentionSpec base{.queries = batched(2, 20),
                             .pattern = random_pattern(16, {2, 2, 2}, 0.8)};
    BackwardSpec queries{.forward = base, .dout_layout = far, .dq_layout = far};
    queries.forward.q_layout = queries.forward.out_layout = far;
    BackwardSpec keys{.forward = base, .dk_layout = far, .dv_layout = far};
    keys.forward.k_layout = keys.forward.v_layout = far;
    for (const BackwardSpec& spec : {queries, keys}) {
      check(spec.forward);
      check(spec);
    }
  }
}

TEST_P(Limits, AddAndSoftmaxBeyondTheGridHuge) {
  for (const int batch : kLargeBatches) {
    check(AddSpec{.type = Type::f16, .x = {batch, 8}, .y = Shape{batch, 1}});
    check(SoftmaxSpec{.type = Type::f16, .shape = {batch, 8}});
    check(SoftmaxBackwardSpec{{.type = Type::f16, .shape = {batch, 8}}});
  }
}

TEST_P(Limits, MatmulBeyondTheGridHuge) {
  for (const int batch : kLargeBatches) {
    check(MatmulSpec{.type = Type::f16, .a = {batch, 2, 8}, .b = {batch, 8, 2}});
    if (!on_gpu()) continue;
    // Aligned, and long enough for the kernel that has the batch on the grid's short axis.
    check(MatmulSpec{
        .type = Type::f16, .a = {batch, 1, 512}, .b = {batch, 512, 1}, .b_layout = kTransposed});
  }
  check(MatmulSpec{.type = Type::i8,
                   .out_type = Type::i32,
                   .a = {4, 16},
                   .b = {16, 70000},
                   .b_layout = kTransposed});
}

TEST_P(Limits, AttentionBeyondTheGridHuge) {
  for (const int batch : kLargeBatches) {
    check(AttentionSpec{
        .queries = batched(batch, 1), .keys = batched(batch, 2), .heads = 1, .head_size = 8});
  }
  check(AttentionSpec{.queries = batched(1, 2), .heads = 70000, .head_size = 8});
  check(AttentionSpec{.queries = packed(ragged_lengths(70000, 2)), .heads = 1, .head_size = 8});
}

TEST_P(Limits, AttentionBackwardBeyondTheGridHuge) {
  for (const int batch : kLargeBatches) {
    check(BackwardSpec{
        {.queries = batched(batch, 1), .keys = batched(batch, 2), .heads = 1, .head_size = 8}});
  }
  check(BackwardSpec{
      {.queries = batched(1, 2), .heads = 70000, .head_size = 8, .sinks = Operand{{70000}}}});
  check(BackwardSpec{{.queries = packed(ragged_lengths(70000, 2)), .heads = 1, .head_size = 8}});
}

TEST_P(Limits, MergeAndAppendBeyondTheGridHuge) {
  for (const int batch : kLargeBatches) {
    check(MergeSpec{.shape = {batch, 1, 1, 8}});
    check(AppendSpec{.rows = batched(batch, 1),
                     .cache_lens = ragged_lengths(batch, 1),
                     .heads = 1,
                     .head_size = 8});
  }
}

TEST_P(Limits, SparseAttentionBeyondTheGridHuge) {
  const Pattern pattern = full_pattern(16, {1, 1});
  for (const auto& [batch, heads] : {std::pair{65535, 1}, {65536, 1}, {70000, 1}, {1, 70000}}) {
    const AttentionSpec spec{.queries = batched(batch, 1),
                             .keys = batched(batch, 2),
                             .heads = heads,
                             .head_size = 8,
                             .pattern = pattern};
    check(spec);
    check(BackwardSpec{spec});
  }
}

TEST_P(Limits, SparseMatmulAndSoftmaxBeyondTheGridHuge) {
  const Pattern pattern = full_pattern(16, {1, 1});
  for (const int batch : kLargeBatches) {
    // Each takes seconds to check, and the CPU has no grid whose edge would matter.
    if (!on_gpu() && batch != kLargeBatches.back()) continue;
    check(
        SparseMatmulSpec{.product = Product::sdd, .pattern = pattern, .batch = batch, .extent = 8});
    check(
        SparseMatmulSpec{.product = Product::dsd, .pattern = pattern, .batch = batch, .extent = 8});
    const SparseSoftmaxSpec softmax{.pattern = pattern, .batch = batch};
    check(softmax);
    check(SparseSoftmaxBackwardSpec{softmax});
  }
}

}  // namespace
}  // namespace kops_test
