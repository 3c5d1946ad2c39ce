// Attention over padded, packed and paged sequences. Every unused row of q, k and v holds NaN.
#include "support/fixture.hpp"

namespace kops_test {
namespace {

class RaggedAttention : public OperationTest<AttentionSpec> {
 protected:
  /// Checks with and without `causal`, in two types that have a fast kernel and one that has none.
  static void check_variants(AttentionSpec spec) {
    for (const auto& [type, head_size] :
         {std::pair{Type::f16, 64}, {Type::bf16, 128}, {Type::f32, 24}}) {
      for (const bool causal : {false, true}) {
        spec.type = type;
        spec.head_size = head_size;
        spec.causal = causal;
        spec.fast = type != Type::f32 && spec.key_sequences().form != Sequences::kPaged;
        check(spec);
      }
    }
  }

  /// Scales a count of heads that fills a GPU down to what a small CPU can check.
  static int many_heads(int on_a_gpu) { return on_gpu() ? on_a_gpu : 2; }
};
KOPS_RUN_ON_EACH_DEVICE(RaggedAttention);

TEST_P(RaggedAttention, RightPadding) {
  check_variants({.queries = right_padded(260, {260, 1, 0, 129})});
  check_variants({.queries = batched(3, 5), .keys = right_padded(400, {177, 0, 64})});
  check_variants({.queries = right_padded(400, {3, 200}), .keys = batched(2, 70)});
}

TEST_P(RaggedAttention, LeftPadding) {
  check_variants({.queries = left_padded(260, {0, 259, 260, 61})});
  check_variants({.queries = batched(2, 1), .keys = left_padded(400, {13, 300})});
}

TEST_P(RaggedAttention, PaddingOnBothSides) {
  check_variants({.queries = padded(450, {200, 7, 30}, {40, 193, 0}),
                  .keys = padded(300, {1, 150, 9}, {257, 100, 20})});
}

TEST_P(RaggedAttention, PaddedRowsIgnoreSinks) {
  check_variants({.queries = right_padded(200, {70, 0, 20}),
                  .keys = right_padded(90, {90, 5, 0}),
                  .sinks = Operand{{2}}});
}

TEST_P(RaggedAttention, RunningOffsets) {
  check_variants({.queries = packed({127, 1, 0, 193, 64})});
  check_variants({.queries = packed({5, 130, 0, 40}), .keys = packed({200, 60, 9, 0})});
}

TEST_P(RaggedAttention, GapsAndAnyOrder) {
  check_variants({.queries = scattered({129, 0, 3, 200, 64})});
  check_variants({.queries = scattered({30, 140, 1}), .keys = scattered({177, 20, 300})});
}

TEST_P(RaggedAttention, RowsOutsideEverySequenceAreUntouched) {
  check({.queries = packed({144, 288, 512}, 2), .causal = true, .fast = true});
  check({.queries = packed({0, 0}, 5)});
  check({.queries = packed({}, 5)});
}

TEST_P(RaggedAttention, ManySequences) {
  for (const int count : {31, 32, 33, 64, 65, 150}) {
    const Shape lens = ragged_lengths(count, 40);
    check({.queries = packed(lens), .causal = true, .fast = true});
    check({.type = Type::bf16,
           .queries = scattered(lens),
           .heads = 1,
           .head_size = 128,
           .fast = true});
    check({.queries = right_padded(40, lens), .heads = 1, .fast = true});
  }
}

TEST_P(RaggedAttention, KeyRangesMayOverlap) {
  const Sequences shared_prefix{Sequences::kPacked, 3, 300, Shape{0, 0, 100}, Shape{300, 150, 99}};
  check_variants({.queries = packed({20, 1, 70}), .keys = shared_prefix});
}

TEST_P(RaggedAttention, FormsMixFreely) {
  check_variants({.queries = packed({70, 0, 9}), .keys = right_padded(200, {200, 30, 77})});
  check_variants({.queries = batched(3, 33), .keys = packed({150, 0, 12})});
  check_variants({.queries = left_padded(50, {3, 49}), .keys = scattered({10, 190})});
}

TEST_P(RaggedAttention, EmptySequencesAmongLongOnesHuge) {
  const int shrink = on_gpu() ? 1 : 4;
  check({.type = Type::bf16,
         .queries = packed({0, 1208 / shrink, 840 / shrink, 0}),
         .keys = packed({2538 / shrink, 1742 / shrink, 840 / shrink, 3072 / shrink}),
         .heads = 4,
         .kv_heads = 1,
         .head_size = 256,
         .fast = true});
}

TEST_P(RaggedAttention, PositionsCountWithinEachSequence) {
  AttentionSpec spec{.queries = scattered({200, 17, 130}),
                     .keys = scattered({260, 140, 50}),
                     .alibi_slopes = Operand{{3, 2}}};
  check_variants(spec);
  spec.window_left = 40;
  spec.sinks = Operand{{2}};
  check_variants(spec);
  spec.q_position = 0;
  check_variants(spec);
}

TEST_P(RaggedAttention, BiasAndMaskCountWithinEachSequence) {
  check({.queries = left_padded(40, {0, 25}),
         .bias = Operand{{2, 2, 40, 40}},
         .mask = Operand{{40, 40}}});
  check({.type = Type::f32,
         .queries = scattered({20, 33}),
         .keys = packed({50, 7}),
         .bias = Operand{{2, 1, 33, 50}},
         .mask = Operand{{2, 1, 50}}});
}

TEST_P(RaggedAttention, PackedViews) {
  check_variants({.queries = packed({140, 30}), .heads = 4, .kv_heads = 2, .fused_qkv = true});
  check_variants({.queries = packed({140, 30}),
                  .q_layout = kHeadsFirst,
                  .k_layout = kHeadsFirst,
                  .v_layout = kHeadsFirst,
                  .out_layout = kHeadsFirst,
                  .lse_layout = kTransposed});
}

TEST_P(RaggedAttention, IndicesOfAnyTypeAndLayout) {
  for (const Type type : {Type::i32, Type::i64}) {
    for (const Layout& layout : {Layout{}, Layout{.step = 3}, Layout{.reversed_axis = -1},
                                 Layout{.misalignment = 1}, kTransposed}) {
      check({.queries = packed({9, 40, 2}),
             .keys = scattered({30, 7, 70}),
             .index_layout = layout,
             .index_type = type});
      check({.queries = batched(2, 1),
             .keys = paged(4, {30, 7}),
             .index_layout = layout,
             .index_type = type});
    }
  }
}

TEST_P(RaggedAttention, WrongLengthHintsChangeNothing) {
  for (const int hint : {1, 300, 1000000}) {
    check({.queries = packed({300, 20}), .causal = true, .max_q_len = hint, .max_k_len = hint});
  }
}

TEST_P(RaggedAttention, PagedKeys) {
  for (const int page_size : {1, 7, 16, 256}) {
    check_variants({.queries = batched(3, 2),
                    .keys = paged(page_size, {300, 16, 1}),
                    .heads = 4,
                    .kv_heads = 2});
  }
  check_variants({.queries = packed({70, 1, 0}),
                  .keys = paged(16, {90, 200, 5}),
                  .window_left = 50,
                  .alibi_slopes = Operand{{2}}});
}

TEST_P(RaggedAttention, PaddedDecodeBatchGivesZeros) {
  check_variants({.queries = batched(8, 1), .keys = paged(16, {40, 16, 1, 99, 17, 0, 0, 0})});
}

TEST_P(RaggedAttention, GarbagePastTheEndChangesNoBit) {
  for (const Sequences& keys : {paged(16, {1, 3}), right_padded(200, {1, 3}), scattered({1, 3})}) {
    AttentionSpec spec{.queries = batched(2, 1), .keys = keys};
    const Call with_nan = prepare(device(), spec);
    spec.unused_value = 0;
    const Call with_zeros = prepare(device(), spec);
    check_every_candidate(with_nan);
    for (const std::string& name : candidates_to_force(with_nan)) {
      const kops_exec exec = make_exec(KOPS_TUNE_OFF, name.c_str());
      EXPECT_TRUE(with_nan.output_bits(exec) == with_zeros.output_bits(exec))
          << name << " " << with_nan.label;
    }
  }
}

TEST_P(RaggedAttention, NanInOneSequenceStaysThere) {
  const auto edit = [](const AttentionTensors& tensors) {
    tensors.k.slice(0, 50, 30).fill(kNan);
    tensors.v.slice(0, 50, 30).fill(kNan);
  };
  check({.queries = packed({50, 30, 140}), .edit = edit, .fast = true});
}

// A persistent kernel's blocks each run several tiles only when there are hundreds.
TEST_P(RaggedAttention, SeveralTilesForEachMultiprocessor) {
  check({.queries = packed(ragged_lengths(60, 70)),
         .keys = packed(ragged_lengths(60, 400, 1)),
         .heads = many_heads(8),
         .kv_heads = 2,
         .fast = true});
}

TEST_P(RaggedAttention, HundredsOfUnequalTilesHuge) {
  check({.queries = scattered(ragged_lengths(70, 300)),
         .heads = many_heads(8),
         .kv_heads = 2,
         .causal = true,
         .alibi_slopes = Operand{{many_heads(8)}},
         .fast = true});
  check({.type = Type::bf16,
         .queries = right_padded(270, ragged_lengths(20, 270)),
         .keys = left_padded(300, ragged_lengths(20, 300, 1)),
         .heads = many_heads(8),
         .kv_heads = 1,
         .head_size = 128,
         .causal = true,
         .fast = true});
  check({.queries = packed(ragged_lengths(80, 40)),
         .keys = packed(ragged_lengths(80, 250, 1)),
         .heads = many_heads(6),
         .kv_heads = 1,
         .head_size = 256,
         .window_left = 100,
         .fast = true});
}

TEST_P(RaggedAttention, HundredsOfWholeEntriesHuge) {
  check({.queries = batched(9, 450),
         .heads = many_heads(16),
         .kv_heads = 2,
         .causal = true,
         .fast = true});
  check({.type = Type::bf16,
         .queries = batched(35, 33),
         .keys = batched(35, 370),
         .heads = many_heads(16),
         .kv_heads = 2,
         .head_size = 128,
         .fast = true});
}

TEST_P(RaggedAttention, BloomPrefillHuge) {
  const int heads = many_heads(8);
  check({.queries = packed({1024, 1024, 1024, 1024}),
         .heads = heads,
         .causal = true,
         .alibi_slopes = Operand{{heads}},
         .fast = true});
}

}  // namespace
}  // namespace kops_test
