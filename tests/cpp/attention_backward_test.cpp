// The gradients of attention over whole batch entries.
#include "calls/attention_backward.hpp"

#include "support/fixture.hpp"

namespace kops_test {
namespace {

class Backward : public OperationTest<BackwardSpec> {
 protected:
  /// Checks at the two commonest head sizes, one in each 16-bit type.
  static void check_halves(BackwardSpec spec) {
    for (const auto& [type, head_size] : {std::pair{Type::f16, 64}, {Type::bf16, 128}}) {
      spec.forward.type = type;
      spec.forward.head_size = head_size;
      check(spec);
    }
  }

  /// Also checks in f32, whose bound is tight enough to show the smallest missing term.
  static void check_variants(BackwardSpec spec) {
    check_halves(spec);
    spec.forward.type = Type::f32;
    spec.forward.head_size = 24;
    check(spec);
  }

  static void expect_repeatable(const BackwardSpec& spec) {
    const Call call = prepare(device(), spec);
    check_every_candidate(call, KOPS_DETERMINISTIC);
    expect_same_bits_in_any_workspace(call, KOPS_DETERMINISTIC);
  }
};
KOPS_RUN_ON_EACH_DEVICE(Backward);

TEST_P(Backward, OneTile) {
  for (const int length : {64, 128}) {
    check_halves({{.queries = batched(1, length), .heads = 1, .fast = true}});
  }
}

TEST_P(Backward, SeveralTilesOnOneSide) {
  check_halves({{.queries = batched(1, 512), .keys = batched(1, 128), .heads = 1}});
  check_halves({{.queries = batched(1, 64), .keys = batched(1, 512), .heads = 1}});
}

TEST_P(Backward, SeveralTilesOnBothSides) {
  for (const bool causal : {false, true}) {
    check_halves({{.queries = batched(2, 384), .causal = causal, .fast = true}});
  }
}

TEST_P(Backward, LengthsAroundTileEdges) {
  for (const bool causal : {false, true}) {
    for (const int length : {1, 2, 31, 32, 33, 63, 65, 127, 129, 193, 257}) {
      check_halves({{.queries = batched(1, length), .causal = causal}});
    }
  }
}

TEST_P(Backward, EveryTypeAndHeadSize) {
  for (const Type type : kFloatTypes) {
    for (const int head_size : {8, 32, 64, 80, 96, 128, 160, 192, 256}) {
      check({{.type = type,
              .queries = batched(1, 140),
              .keys = batched(1, 200),
              .head_size = head_size,
              .causal = type == Type::bf16 || type == Type::f64}});
    }
  }
}

TEST_P(Backward, EveryMultipleOfEightStaysOnTensorCores) {
  for (int head_size = 8; head_size <= 256; head_size += 8) {
    check({{.queries = batched(1, 70), .heads = 1, .head_size = head_size}});
  }
}

TEST_P(Backward, UnusualHeadSizes) {
  const std::vector<std::pair<int, int>> sizes{{1, 1},   {20, 20},  {512, 512},
                                               {64, 32}, {32, 128}, {192, 128},
                                               {256, 8}, {5, 600},  {576, 512}};
  for (const Type type : {Type::f16, Type::f32}) {
    for (const auto& [head_size, value_size] : sizes) {
      check({{.type = type,
              .queries = batched(1, 70),
              .keys = batched(1, 150),
              .heads = 1,
              .head_size = head_size,
              .value_size = value_size}});
    }
  }
}

// Dot instructions take two neighbours at once, along the channels, the keys or the queries.
TEST_P(Backward, Bf16WithOddExtentsAndStrides) {
  const auto check_both = [](const AttentionSpec& spec) {
    DeviceTest::check(spec);
    check({spec});
  };
  AttentionSpec spec{.type = Type::bf16,
                     .queries = batched(1, 83),
                     .keys = batched(1, 135),
                     .heads = 1,
                     .head_size = 35,
                     .value_size = 17,
                     .causal = true};
  check_both(spec);

  spec.queries = batched(2, 11);
  spec.keys = batched(2, 19);
  spec.heads = 3;
  spec.kv_heads = 1;
  spec.head_size = 6;
  spec.value_size = 34;
  for (const Layout& layout : kInputLayouts) {
    spec.k_layout = spec.v_layout = layout;
    check_both(spec);
  }
}

TEST_P(Backward, UnequalLengthsAlignBottomRight) {
  const std::vector<std::pair<int, int>> lengths{{3, 128}, {5, 2},     {1, 700},
                                                 {300, 1}, {129, 400}, {500, 130}};
  for (const auto& [queries, keys] : lengths) {
    check_variants({{.queries = batched(1, queries), .keys = batched(1, keys), .causal = true}});
  }
}

TEST_P(Backward, GroupedHeads) {
  for (const auto& [heads, kv_heads] : {std::pair{8, 1}, {6, 2}, {6, 3}, {7, 1}}) {
    check_variants({{.queries = batched(1, 40), .heads = heads, .kv_heads = kv_heads}});
    check_variants(
        {{.queries = batched(2, 140), .heads = heads, .kv_heads = kv_heads, .causal = true}});
  }
}

TEST_P(Backward, AfterTheLibrarysOwnForward) {
  check_variants({.forward = {.queries = batched(2, 200), .kv_heads = 1, .causal = true},
                  .after_library_forward = true});
  check_variants(
      {.forward = {.queries = scattered({150, 0, 33}), .sinks = Operand{{2}}, .dropout = 0.2},
       .after_library_forward = true});
}

TEST_P(Backward, Scales) {
  for (const double scale : {0.01, 1.0, -0.2, 0.0}) {
    check_variants({{.queries = batched(1, 150), .heads = 1, .scale = scale, .causal = true}});
  }
}

TEST_P(Backward, Windows) {
  using Bound = std::optional<std::int64_t>;
  const std::vector<std::pair<Bound, Bound>> windows{
      {0, 0}, {1, 0}, {100, 0}, {128, {}}, {{}, 37}, {0, {}}, {17, 200}, {INT64_MAX, INT64_MAX}};
  for (const auto& [left, right] : windows) {
    check_variants({{.queries = batched(1, 300),
                     .keys = batched(1, 410),
                     .heads = 1,
                     .window_left = left,
                     .window_right = right}});
  }
}

TEST_P(Backward, QueryPositions) {
  for (const int position : {0, 1, 130, 1000, -5, -200, -1000}) {
    BackwardSpec spec{{.queries = batched(1, 260),
                       .keys = batched(1, 300),
                       .heads = 1,
                       .causal = true,
                       .q_position = position}};
    check_halves(spec);
    spec.forward.window_left = 70;
    spec.forward.alibi_slopes = Operand{{1}};
    check_variants(spec);
  }
}

TEST_P(Backward, Alibi) {
  for (const bool causal : {true, false}) {
    check_variants({{.queries = batched(2, 70),
                     .keys = batched(2, 270),
                     .heads = 4,
                     .kv_heads = 2,
                     .causal = causal,
                     .alibi_slopes = Operand{{2, 4}}}});
  }
}

TEST_P(Backward, Softcap) {
  for (const double softcap : {2, 30}) {
    check_variants({{.queries = batched(1, 200), .softcap = softcap}});
    check({{.type = Type::f64,
            .queries = batched(1, 70),
            .softcap = softcap,
            .bias = Operand{{70, 70}}}});
  }
}

TEST_P(Backward, Sinks) {
  for (const Type type : kFloatTypes) {
    const Operand sinks{{3}, type};
    check_variants({{.queries = batched(2, 90), .heads = 3, .kv_heads = 1, .sinks = sinks}});
  }
  // The first queries see nothing but the sink, and in head 0 not even that.
  const auto edit = [](const AttentionTensors& tensors) { tensors.sinks.set({0}, -kInfinity); };
  check_variants({.forward = {.queries = batched(1, 300),
                              .keys = batched(1, 150),
                              .causal = true,
                              .sinks = Operand{{2}},
                              .edit = edit},
                  .dlse = true});
}

TEST_P(Backward, GradientThroughLse) {
  BackwardSpec spec{.forward = {.queries = batched(2, 150), .causal = true}, .dlse = true};
  check_variants(spec);
  spec.edit = [](const BackwardTensors& tensors) { tensors.dout.fill(0); };
  check_variants(spec);
}

TEST_P(Backward, BiasGradientOfEveryBroadcast) {
  for (int broadcast_axes = 0; broadcast_axes < 16; ++broadcast_axes) {
    Shape shape{2, 2, 70, 136};
    for (int axis = 0; axis < 4; ++axis) {
      if ((broadcast_axes >> axis & 1) != 0) shape[axis] = 1;
    }
    BackwardSpec spec{{.queries = batched(2, 70),
                       .keys = batched(2, 136),
                       .kv_heads = 1,
                       .bias = Operand{shape}}};
    // Without dlse, a sum over the keys is zero, and would pass if it were never computed.
    spec.dlse = shape[3] == 1;
    check_variants(spec);
    spec.forward.causal = true;
    spec.dbias_type = Type::f32;
    check(spec);
  }
}

TEST_P(Backward, BiasOfAnyRankTypeAndLayout) {
  for (const Shape& shape : {Shape{2, 131, 197}, Shape{131, 197}, Shape{197}, Shape{}}) {
    BackwardSpec spec{
        .forward = {.queries = batched(1, 131), .keys = batched(1, 197), .bias = Operand{shape}},
        .dlse = true};
    check(spec);
    spec.forward.bias = Operand{shape, Type::f32, kTransposed};
    spec.dbias_layout = {.step = 2, .offset = 1};
    check(spec);
    spec.forward.type = Type::f64;
    check(spec);
  }
}

TEST_P(Backward, BiasAndSinksWithoutTheirGradients) {
  check_variants(
      {.forward = {.queries = batched(1, 200), .bias = Operand{{200, 200}}, .sinks = Operand{{2}}},
       .optional_gradients = false});
}

TEST_P(Backward, Masks) {
  for (const Shape& shape :
       {Shape{2, 2, 130, 144}, Shape{130, 144}, Shape{2, 1, 1, 144}, Shape{2, 130, 1}}) {
    check_variants({{.queries = batched(2, 130), .keys = batched(2, 144), .mask = Operand{shape}}});
  }
  check_variants({{.queries = batched(1, 197), .mask = Operand{{197, 197}, Type::u8}}});
}

TEST_P(Backward, QueriesThatSeeNothingGetZeros) {
  const auto hide_by_bias = [](const AttentionTensors& tensors) {
    tensors.bias.slice(0, 2, 1).fill(-kInfinity);
    tensors.bias.slice(1, 0, 290).fill(-kInfinity);
  };
  check_variants({.forward = {.queries = batched(1, 5),
                              .keys = batched(1, 300),
                              .bias = Operand{{5, 300}},
                              .edit = hide_by_bias},
                  .dlse = true});
}

// A padding key scores zero, so with an lse far below that, its probability overflows unless
// hidden.
TEST_P(Backward, ScoresFarFromZero) {
  for (const double offset : {-200, 200}) {
    const auto edit = [=](const AttentionTensors& tensors) {
      tensors.q.slice(3, 0, 1).fill(offset / 4);
      tensors.k.slice(3, 0, 1).fill(32);
    };
    check_variants({{.queries = batched(1, 70), .heads = 1, .scale = 0.125, .edit = edit}});
  }
}

TEST_P(Backward, ViewsThatModelsUse) {
  check_halves({.forward = {.queries = batched(2, 150),
                            .heads = 3,
                            .causal = true,
                            .q_layout = kHeadsFirst,
                            .k_layout = kHeadsFirst,
                            .v_layout = kHeadsFirst,
                            .out_layout = kHeadsFirst},
                .dq_layout = kHeadsFirst,
                .dk_layout = kHeadsFirst,
                .dv_layout = kHeadsFirst});
  for (const Sequences& tokens : {batched(2, 150), scattered({140, 30})}) {
    check_variants({.forward = {.queries = tokens, .heads = 4, .kv_heads = 2, .fused_qkv = true},
                    .fused_gradients = true});
  }
}

TEST_P(Backward, AnyLayoutOfEachTensor) {
  BackwardSpec spec{.forward = {.queries = batched(2, 19), .keys = batched(2, 45)}, .dlse = true};
  const auto check_layouts = [&](Layout& tensor, const auto& layouts) {
    for (const Layout& layout : layouts) {
      tensor = layout;
      check(spec);
    }
    tensor = {};
  };
  AttentionSpec& forward = spec.forward;
  for (Layout* input : {&forward.q_layout, &forward.k_layout, &forward.v_layout, &spec.dout_layout,
                        &spec.dlse_layout}) {
    check_layouts(*input, kInputLayouts);
  }
  for (Layout* result : {&forward.out_layout, &forward.lse_layout, &spec.dq_layout, &spec.dk_layout,
                         &spec.dv_layout}) {
    check_layouts(*result, kOutputLayouts);
  }
}

TEST_P(Backward, EmptyExtents) {
  const Operand two{{2}};
  for (const Type type : {Type::f16, Type::f32}) {
    check({{.type = type, .queries = batched(0, 2), .bias = two, .sinks = two}});
    check({{.type = type, .queries = batched(2, 0), .keys = batched(2, 2), .bias = two}});
    check({.forward = {.type = type, .queries = batched(2, 8), .keys = batched(2, 0), .sinks = two},
           .dlse = true});
    check({.forward = {.type = type, .queries = batched(2, 8), .value_size = 0}, .dlse = true});
    check({{.type = type, .queries = batched(2, 8), .head_size = 0, .value_size = 16, .scale = 1}});
  }
}

TEST_P(Backward, DeterministicCallsRepeatTheirBits) {
  expect_repeatable({{.queries = batched(1, 400), .heads = 4, .kv_heads = 1}});
  expect_repeatable({{.queries = packed({300, 0, 77}), .head_size = 256, .causal = true}});
  for (const Type type : {Type::bf16, Type::f32}) {
    expect_repeatable({.forward = {.type = type,
                                   .queries = batched(3, 200),
                                   .bias = Operand{{200}},
                                   .sinks = Operand{{2}},
                                   .dropout = 0.1},
                       .dbias_type = Type::f32});
  }
}

}  // namespace
}  // namespace kops_test
