// The gradients of attention over padded and packed sequences. Every unused input row holds NaN.
#include "calls/attention_backward.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

class RaggedBackward : public OperationTest<BackwardSpec> {
 protected:
  static void check_variants(const AttentionSpec& forward) {
    BackwardSpec spec{forward};
    for (const auto& [type, head_size] :
         {std::pair{Type::f16, 64}, {Type::bf16, 128}, {Type::f32, 24}}) {
      for (const bool causal : {false, true}) {
        spec.forward.type = type;
        spec.forward.head_size = head_size;
        spec.forward.causal = causal;
        spec.dlse = causal;
        check(spec);
      }
    }
  }
};
KOPS_RUN_ON_EACH_DEVICE(RaggedBackward);

TEST_P(RaggedBackward, PaddedRowsGetZeros) {
  check_variants({.queries = right_padded(260, {260, 1, 0, 129}), .heads = 1});
  check_variants({.queries = left_padded(200, {0, 199, 200, 61}), .heads = 1});
  check_variants({.queries = batched(3, 5), .keys = right_padded(400, {177, 0, 64})});
  check_variants({.queries = right_padded(400, {3, 200}), .keys = batched(2, 70)});
  check_variants({.queries = padded(450, {200, 7, 30}, {40, 193, 0}),
                  .keys = padded(300, {1, 150, 9}, {257, 100, 20})});
}

TEST_P(RaggedBackward, PaddedRowsIgnoreSinks) {
  check_variants({.queries = right_padded(200, {70, 0, 20}),
                  .keys = right_padded(90, {90, 5, 0}),
                  .sinks = Operand{{2}}});
}

TEST_P(RaggedBackward, RunningOffsets) {
  check_variants({.queries = packed({127, 1, 0, 193, 64}), .kv_heads = 1});
  check_variants({.queries = packed({5, 130, 0, 40}), .keys = packed({200, 60, 9, 0})});
}

TEST_P(RaggedBackward, GapsAreUntouched) {
  check_variants({.queries = scattered({129, 0, 3, 200, 64})});
  check_variants({.queries = scattered({30, 140, 1}), .keys = scattered({177, 20, 300})});
  check({{.queries = packed({144, 288, 512}, 2), .causal = true}});
  check({{.queries = packed({0, 0}, 5)}});
  check({{.queries = packed({}, 5), .sinks = Operand{{2}}}});
}

TEST_P(RaggedBackward, ManySequences) {
  for (const int count : {32, 33, 65, 150}) {
    const Shape lens = ragged_lengths(count, 40);
    check({{.queries = packed(lens), .kv_heads = 1, .causal = true}});
    check({{.type = Type::bf16, .queries = scattered(lens), .heads = 1, .head_size = 128}});
    check({{.queries = right_padded(40, lens), .heads = 1}});
  }
}

TEST_P(RaggedBackward, FormsMixFreely) {
  check_variants({.queries = packed({70, 0, 9}), .keys = right_padded(200, {200, 30, 77})});
  check_variants({.queries = batched(3, 33), .keys = packed({150, 0, 12})});
  check_variants({.queries = left_padded(50, {3, 49}), .keys = scattered({10, 190})});
}

TEST_P(RaggedBackward, OptionsCountWithinEachSequence) {
  AttentionSpec spec{.queries = scattered({140, 17, 70}),
                     .keys = scattered({200, 140, 50}),
                     .window_left = 40,
                     .alibi_slopes = Operand{{3, 2}}};
  check_variants(spec);
  spec.q_position = 0;
  spec.bias = Operand{{3, 1, 150, 208}};
  spec.mask = Operand{{140, 200}};
  check_variants(spec);
  check_variants({.queries = left_padded(80, {0, 25}), .bias = Operand{{2, 80, 80}}});
}

TEST_P(RaggedBackward, WrongLengthHintsChangeNothing) {
  for (const int hint : {1, 300, 1000000}) {
    check({{.queries = packed({300, 20}), .causal = true, .max_q_len = hint, .max_k_len = hint}});
  }
}

TEST_P(RaggedBackward, KeysWithoutQueriesGetZerosHuge) {
  const int shrink = on_gpu() ? 1 : 8;
  check({{.type = Type::bf16,
          .queries = packed({0, 1208 / shrink, 840 / shrink, 0}),
          .keys = packed({2538 / shrink, 1742 / shrink, 840 / shrink, 3072 / shrink}),
          .heads = on_gpu() ? 4 : 2,
          .kv_heads = 1,
          .head_size = 256}});
}

// A persistent kernel's blocks each run several tiles only when there are hundreds.
TEST_P(RaggedBackward, HundredsOfTilesHuge) {
  const int heads = on_gpu() ? 8 : 2;
  check({{.queries = scattered(ragged_lengths(60, 200)),
          .heads = heads,
          .kv_heads = heads / 2,
          .causal = true}});
  check({{.type = Type::bf16,
          .queries = batched(20, 70),
          .keys = batched(20, 200),
          .heads = heads,
          .head_size = 128}});
}

}  // namespace
}  // namespace kops_test
