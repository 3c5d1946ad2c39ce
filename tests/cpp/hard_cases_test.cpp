// Inputs of the kinds that have broken other kernel libraries, each at its reported size.
#include "calls/add.hpp"
#include "calls/append.hpp"
#include "calls/attention_backward.hpp"
#include "calls/merge.hpp"
#include "calls/samples.hpp"
#include "calls/softmax.hpp"
#include "calls/sparse_matmul.hpp"
#include "calls/sparse_softmax.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

class HardCases : public DeviceTest {
 protected:
  /// The same attention for the dense kernels, and for those that take a layout.
  static std::array<AttentionSpec, 2> dense_and_sparse(const AttentionSpec& spec) {
    AttentionSpec sparse = spec;
    sparse.pattern = full_pattern(16, covering_grid(spec, 16));
    return {spec, sparse};
  }
};
KOPS_RUN_ON_EACH_DEVICE(HardCases);

TEST_P(HardCases, NothingVisible) {
  const auto keep_top_left = [](const AttentionTensors& tensors) {
    tensors.mask.fill(0);
    tensors.mask.slice(0, 0, 4).slice(1, 0, 4).fill(1);
  };
  // The GPU's fast kernels take only 16-bit types.
  for (const Type type : {Type::f32, Type::f16}) {
    for (const AttentionSpec& spec : dense_and_sparse({.type = type,
                                                       .queries = batched(1, 8),
                                                       .head_size = 8,
                                                       .mask = Operand{{8, 8}},
                                                       .edit = keep_top_left})) {
      check_both(spec);
    }
  }
}

TEST_P(HardCases, OneFiniteValueInALoneRow) {
  for (const std::int64_t position : {50000, 0, 1, 4095, 32768, 99999}) {
    const auto edit = [=](const SoftmaxTensors& tensors) {
      tensors.x.fill(-kInfinity);
      tensors.x.set({position}, 10);
    };
    check(SoftmaxSpec{.shape = {100000}, .edit = edit});
    check(SoftmaxSpec{.shape = {100000}, .log = true, .edit = edit});
  }
}

TEST_P(HardCases, EnormousScoresGiveTheValueItself) {
  const double value = 133120;
  const auto edit = [=](const AttentionTensors& tensors) {
    for (const Array& input : {tensors.q, tensors.k, tensors.v}) {
      input.fill(value);
    }
  };
  for (const AttentionSpec& spec :
       dense_and_sparse({.type = Type::bf16, .queries = batched(1, 1), .heads = 1, .edit = edit})) {
    Call call = prepare(device(), spec);
    // The usual bound grows with the scores, and here it would pass anything.
    const Array out = call.outputs[0].output();
    call.outputs[0] = Expectation("out", out, std::vector<Element>(out.count(), {.exact = value}));
    check_every_candidate(call);
  }
}

TEST_P(HardCases, RaggedLastTile) {
  for (const AttentionSpec& spec : dense_and_sparse({.type = Type::bf16,
                                                     .queries = batched(1, 1025),
                                                     .causal = true,
                                                     .alibi_slopes = Operand{{2}}})) {
    check_both(spec);
  }
}

TEST_P(HardCases, EmptySequencesAmongLongOnesHuge) {
  AttentionSpec spec{.type = Type::bf16,
                     .queries = packed({0, 1208, 840, 0}),
                     .keys = packed({2538, 1742, 840, 3072}),
                     .heads = 4,
                     .kv_heads = 1,
                     .head_size = 256};
  check(BackwardSpec{spec});
  spec.fast = true;
  check(spec);
}

TEST_P(HardCases, GarbagePastTheEndChangesNoBit) {
  const auto expect_same_bits = [](const Call& with_nan, const Call& with_zeros) {
    check_every_candidate(with_nan, KOPS_DETERMINISTIC);
    for (const std::string& name : candidates_to_force(with_nan, KOPS_DETERMINISTIC)) {
      const kops_exec exec = make_exec(KOPS_TUNE_OFF, name.c_str(), KOPS_DETERMINISTIC);
      EXPECT_TRUE(with_nan.output_bits(exec) == with_zeros.output_bits(exec))
          << name << " " << with_nan.label;
    }
  };
  for (const Sequences& keys : {paged(16, {1, 3}), right_padded(200, {1, 3}), scattered({1, 3})}) {
    for (const Type type : {Type::f16, Type::bf16, Type::f32}) {
      for (const AttentionSpec& nan :
           dense_and_sparse({.type = type, .queries = batched(2, 1), .keys = keys})) {
        AttentionSpec zeros = nan;
        zeros.unused_value = 0;
        expect_same_bits(prepare(device(), nan), prepare(device(), zeros));
        if (keys.form == Sequences::kPaged) continue;
        expect_same_bits(prepare(device(), BackwardSpec{nan}),
                         prepare(device(), BackwardSpec{zeros}));
      }
    }
  }
}

TEST_P(HardCases, ADirtyWorkspaceChangesNoBit) {
  for (const Call& call : calls_with_workspace(device())) {
    expect_same_bits_in_any_workspace(call);
  }
  for (const Call& call : one_call_of_each(device())) {
    expect_same_bits_in_any_workspace(call, KOPS_DETERMINISTIC);
  }
}

TEST_P(HardCases, ABiasThatStartsOneElementIntoItsBuffer) {
  // Some producers move byte_offset, and others the pointer.
  for (const Layout& layout : {Layout{.offset = 1}, Layout{.misalignment = 2}}) {
    const Operand bias{.shape = {128}, .layout = layout};
    for (const int rows : {8, 136}) {
      check(MatmulSpec{.type = Type::f16, .a = {rows, 64}, .b = {64, 128}, .bias = bias});
    }
    check(SoftmaxSpec{.type = Type::f16, .shape = {9, 128}, .bias = bias});
    check(SparseSoftmaxSpec{.pattern = random_pattern(16, {3, 8}), .bias = bias, .key_bias = bias});
    for (const AttentionSpec& spec : dense_and_sparse({.queries = batched(1, 128), .bias = bias})) {
      check_both(spec);
    }
  }
}

TEST_P(HardCases, RowsOf1733) {
  check(AddSpec{.x = {9, 1733}, .y = Shape{1733}});
  check_both(SoftmaxSpec{.shape = {9, 1733}});
  check(MatmulSpec{.a = {9, 1733}, .b = {1733, 40}, .b_layout = kTransposed});
  check(MatmulSpec{.a = {40, 24}, .b = {24, 1733}});
  for (const Product product : kProducts) {
    check(SparseMatmulSpec{.product = product,
                           .type = Type::f32,
                           .pattern = full_pattern(16, {2, 2}),
                           .extent = 1733});
  }
}

TEST_P(HardCases, AByteOffsetOnEveryTensor) {
  const Layout layout{.offset = 8};
  const Type type = Type::f16;
  const Pattern pattern = random_pattern(16, {2, 5, 5});
  check(AddSpec{
      .type = type, .x = {40, 64}, .x_layout = layout, .y_layout = layout, .out_layout = layout});
  check(MatmulSpec{.type = type,
                   .a = {136, 128},
                   .b = {128, 144},
                   .a_layout = layout,
                   .b_layout = layout,
                   .out_layout = layout});
  const SoftmaxSpec softmax{
      .type = type, .shape = {9, 512}, .x_layout = layout, .out_layout = layout};
  check(softmax);
  check(SoftmaxBackwardSpec{.forward = softmax, .dout_layout = layout, .dx_layout = layout});
  for (const AttentionSpec& spec : dense_and_sparse({.queries = batched(1, 80),
                                                     .q_layout = layout,
                                                     .k_layout = layout,
                                                     .v_layout = layout,
                                                     .out_layout = layout,
                                                     .lse_layout = layout})) {
    check(spec);
    check(BackwardSpec{.forward = spec,
                       .dout_layout = layout,
                       .dq_layout = layout,
                       .dk_layout = layout,
                       .dv_layout = layout});
  }
  check(MergeSpec{.part_layout = layout, .out_layout = layout, .lse_layout = layout});
  check(AppendSpec{
      .rows = batched(2, 3), .cache_lens = {5, 30}, .rows_layout = layout, .cache_layout = layout});
  for (const Product product : kProducts) {
    check(SparseMatmulSpec{.product = product,
                           .pattern = pattern,
                           .a_layout = layout,
                           .b_layout = layout,
                           .out_layout = layout});
  }
  const SparseSoftmaxSpec sparse{.pattern = pattern, .x_layout = layout, .out_layout = layout};
  check(sparse);
  check(SparseSoftmaxBackwardSpec{.forward = sparse, .dout_layout = layout, .dx_layout = layout});
}

TEST_P(HardCases, LongSumsAreRoundedOnceHuge) {
  const auto edit = [](const MatmulTensors& tensors) {
    tensors.a.fill([](std::int64_t i) { return Random(i).uniform(-1, 1); });
    tensors.b.fill([](std::int64_t i) { return Random(i, 1).uniform(-1, 1); });
  };
  check(MatmulSpec{.type = Type::bf16,
                   .a = {64, 14336},
                   .b = {14336, 4096},
                   .edit = edit,
                   .row_sampling = 9,
                   .fast = true});
}

TEST_P(HardCases, ADeterministicBackwardPassRepeatsItsBitsHuge) {
  const Call call = prepare(device(), BackwardSpec{{.type = Type::bf16,
                                                    .queries = batched(2, 1024),
                                                    .heads = 8,
                                                    .kv_heads = 2,
                                                    .head_size = 128,
                                                    .causal = true}});
  check_every_candidate(call, KOPS_DETERMINISTIC);
  expect_same_bits_in_any_workspace(call, KOPS_DETERMINISTIC);
}

// A sparse tensor has one block for each set bit, and every one of them is checked.
TEST_P(HardCases, AnIrregularLayoutForEachHeadHuge) {
  const Pattern pattern = random_pattern(16, {8, 64, 64});
  for (const Product product : kProducts) {
    check(SparseMatmulSpec{.product = product, .pattern = pattern, .extent = 16, .fast = true});
  }
  check_both(SparseSoftmaxSpec{.pattern = pattern});
  check_both(
      AttentionSpec{.queries = batched(1, 1024), .heads = 8, .head_size = 16, .pattern = pattern});
}

TEST_P(HardCases, AnEmptyBlockRowAndColumn) {
  for (const std::int64_t size : kBlockSizes) {
    const Pattern pattern{size, {2, 2}, {1, 0, 0, 0}};
    for (const Type type : {Type::f16, Type::f32}) {
      // Transposed, each product gives the gradient of another.
      for (const bool transpose : {false, true}) {
        for (const Product product : kProducts) {
          check(SparseMatmulSpec{.product = product,
                                 .type = type,
                                 .pattern = pattern,
                                 .batch = 2,
                                 .transpose_sparse = transpose});
        }
      }
      check_both(SparseSoftmaxSpec{.type = type, .pattern = pattern});
      check_both(AttentionSpec{.type = type, .queries = batched(1, 2 * size), .pattern = pattern});
    }
  }
}

}  // namespace
}  // namespace kops_test
