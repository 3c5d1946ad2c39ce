// Attention over whole batch entries. The lengths straddle the tiles of the Hopper kernel: 128 or
// 192 queries, and 64 to 176 keys.
#include "calls/attention.hpp"

#include "support/fixture.hpp"

namespace kops_test {
namespace {

class Attention : public OperationTest<AttentionSpec> {
 protected:
  /// Checks at each head size that has tiles of its own, alternating the 16-bit types.
  static void check_each_head_size(AttentionSpec spec) {
    for (const int head_size : {64, 128, 256}) {
      spec.type = head_size == 128 ? Type::bf16 : Type::f16;
      spec.head_size = head_size;
      spec.fast = true;
      check(spec);
    }
  }
};
KOPS_RUN_ON_EACH_DEVICE(Attention);

TEST_P(Attention, OneTile) {
  for (const int length : {64, 128}) {
    check_each_head_size({.queries = batched(1, length), .heads = 1});
  }
}

TEST_P(Attention, LengthsAroundTileEdges) {
  for (const bool causal : {false, true}) {
    for (const int length : {1, 63, 127, 128, 129, 176, 177, 191, 192, 193, 257}) {
      check_each_head_size({.queries = batched(1, length), .causal = causal});
    }
  }
}

TEST_P(Attention, ManyKeyBlocks) {
  check_each_head_size({.queries = batched(1, 1025), .heads = 1, .causal = true});
  check_each_head_size({.queries = batched(1, 130), .keys = batched(1, 1025)});
}

TEST_P(Attention, EveryTypeAndHeadSize) {
  for (const Type type : kFloatTypes) {
    for (const int head_size : {8, 16, 32, 64, 80, 96, 128, 160, 192, 256}) {
      check({.type = type,
             .queries = batched(2, 70),
             .keys = batched(2, 200),
             .head_size = head_size,
             .causal = head_size % 32 != 0,
             .fast = size_of(type) == 2});
    }
  }
}

TEST_P(Attention, UnusualHeadSizes) {
  const std::vector<std::pair<int, int>> sizes{{1, 1},   {7, 7},     {100, 100}, {320, 320},
                                               {64, 32}, {192, 128}, {5, 600},   {576, 512}};
  for (const Type type : {Type::bf16, Type::f32}) {
    for (const auto& [head_size, value_size] : sizes) {
      check({.type = type,
             .queries = batched(1, 37),
             .keys = batched(1, 150),
             .head_size = head_size,
             .value_size = value_size});
    }
  }
}

TEST_P(Attention, UnequalLengthsAlignBottomRight) {
  const std::vector<std::pair<int, int>> lengths{{3, 128}, {5, 2},     {1, 700},
                                                 {300, 1}, {129, 400}, {500, 130}};
  for (const auto& [queries, keys] : lengths) {
    AttentionSpec spec{.queries = batched(1, queries), .keys = batched(1, keys), .causal = true};
    check_each_head_size(spec);
    spec.type = Type::f32;
    check(spec);
  }
}

TEST_P(Attention, GroupedHeads) {
  for (const auto& [heads, kv_heads] : {std::pair{4, 1}, {6, 2}, {6, 3}}) {
    check_each_head_size(
        {.queries = batched(2, 70), .heads = heads, .kv_heads = kv_heads, .causal = true});
    check({.type = Type::f32,
           .queries = batched(3, 1),
           .keys = batched(3, 300),
           .heads = heads,
           .kv_heads = kv_heads});
  }
}

TEST_P(Attention, WithoutLse) {
  check_each_head_size({.queries = batched(2, 140), .causal = true, .lse = false});
}

TEST_P(Attention, Scales) {
  for (const double scale : {0.01, 1.0, -0.2, 0.0}) {
    for (const Type type : {Type::f16, Type::f64}) {
      check({.type = type, .queries = batched(1, 200), .scale = scale, .causal = true});
    }
  }
}

TEST_P(Attention, Windows) {
  using Bound = std::optional<std::int64_t>;
  const std::vector<std::pair<Bound, Bound>> windows{
      {0, 0}, {1, 0}, {100, 0}, {128, {}}, {{}, 37}, {0, {}}, {17, 200}, {INT64_MAX, INT64_MAX}};
  for (const auto& [left, right] : windows) {
    AttentionSpec spec{.queries = batched(1, 400),
                       .keys = batched(1, 450),
                       .heads = 1,
                       .window_left = left,
                       .window_right = right};
    check_each_head_size(spec);
    spec.type = Type::f32;
    check(spec);
  }
  check_each_head_size({.queries = batched(1, 1025), .causal = true, .window_left = 64});
}

TEST_P(Attention, QueryPositions) {
  for (const int position : {0, 1, 130, 1000, -5, -200, -1000}) {
    AttentionSpec spec{.queries = batched(1, 260),
                       .keys = batched(1, 390),
                       .heads = 1,
                       .causal = true,
                       .q_position = position};
    check_each_head_size(spec);
    spec.window_left = 70;
    spec.alibi_slopes = Operand{{1}};
    check(spec);
    spec.type = Type::f32;
    check(spec);
  }
}

TEST_P(Attention, Alibi) {
  for (const bool causal : {true, false}) {
    check_each_head_size(
        {.queries = batched(1, 300), .causal = causal, .alibi_slopes = Operand{{2}}});
    check_each_head_size({.queries = batched(2, 50),
                          .keys = batched(2, 333),
                          .heads = 4,
                          .kv_heads = 2,
                          .causal = causal,
                          .alibi_slopes = Operand{{2, 4}}});
    check({.queries = batched(1, 333),
           .keys = batched(1, 50),
           .causal = causal,
           .alibi_slopes = Operand{{2}}});
  }
  check({.type = Type::bf16,
         .queries = batched(1, 1025),
         .causal = true,
         .alibi_slopes = Operand{{2}},
         .fast = true});
}

TEST_P(Attention, Sinks) {
  check_each_head_size(
      {.queries = batched(2, 200), .heads = 3, .kv_heads = 1, .sinks = Operand{{3}}});
  // The first queries see nothing but the sink.
  check_each_head_size({.queries = batched(1, 400),
                        .keys = batched(1, 150),
                        .causal = true,
                        .alibi_slopes = Operand{{2}},
                        .sinks = Operand{{2}}});
  const auto edit = [](const AttentionTensors& tensors) {
    tensors.sinks.set({0}, -kInfinity);
    tensors.sinks.set({1}, 200);
  };
  for (const Type type : {Type::f16, Type::f32}) {
    check({.type = type,
           .queries = batched(1, 40),
           .keys = batched(1, 30),
           .causal = true,
           .sinks = Operand{{2}},
           .edit = edit});
  }
}

TEST_P(Attention, SlopesAndSinksOfAnyTypeAndLayout) {
  for (const Type type : kFloatTypes) {
    for (const Layout& layout :
         {Layout{}, Layout{.step = 3, .reversed_axis = -1, .misalignment = 1}}) {
      check({.queries = batched(2, 40),
             .heads = 3,
             .alibi_slopes = Operand{{2, 3}, type, layout},
             .sinks = Operand{{3}, type, layout}});
    }
  }
}

TEST_P(Attention, Softcap) {
  for (const Type type : kFloatTypes) {
    check({.type = type, .queries = batched(1, 150), .softcap = 2, .causal = true});
    check({.type = type,
           .queries = batched(1, 70),
           .softcap = 30,
           .bias = Operand{{70}},
           .alibi_slopes = Operand{{2}}});
  }
}

TEST_P(Attention, AnEnormousSoftcapChangesNothing) {
  check({.queries = batched(1, 70), .softcap = std::numeric_limits<float>::max()});
}

TEST_P(Attention, BiasAndMaskBroadcast) {
  for (const Type type : {Type::f16, Type::f32, Type::f64}) {
    for (const Shape& shape :
         {Shape{2, 3, 35, 90}, Shape{35, 90}, Shape{2, 1, 1, 90}, Shape{3, 35, 1}, Shape{}}) {
      AttentionSpec spec{.type = type,
                         .queries = batched(2, 35),
                         .keys = batched(2, 90),
                         .heads = 3,
                         .head_size = 32};
      spec.bias = Operand{shape};
      check(spec);
      spec.bias.reset();
      spec.mask = Operand{shape};
      check(spec);
      spec.causal = true;
      spec.bias = Operand{shape, Type::f32, kTransposed};
      spec.mask = Operand{shape, Type::u8, {.step = 2}};
      check(spec);
    }
  }
}

TEST_P(Attention, BiasAndMaskOverSeveralTiles) {
  for (const auto& [queries, keys] : {std::pair{256, 384}, {197, 333}}) {
    int variant = 0;
    for (const Shape& shape :
         {Shape{2, 2, queries, keys}, Shape{1, 2, queries, keys}, Shape{2, 1, queries, keys},
          Shape{2, 2, 1, keys}, Shape{2, 2, queries, 1}}) {
      AttentionSpec spec{.type = kHalfTypes[variant % 2],
                         .queries = batched(2, queries),
                         .keys = batched(2, keys),
                         .kv_heads = 1,
                         .head_size = std::array{128, 64, 256, 96, 64}[variant++],
                         .bias = Operand{shape}};
      check(spec);
      spec.bias.reset();
      spec.mask = Operand{shape};
      check(spec);
      spec.causal = true;
      spec.bias = Operand{shape, Type::f32};
      check(spec);
    }
  }
  const Operand sliced{.shape = {200, 256}, .layout = {.offset = 1}};
  check({.queries = batched(1, 200), .keys = batched(1, 256), .bias = sliced, .mask = sliced});
}

TEST_P(Attention, EveryMultipleOfEightStaysOnTensorCores) {
  for (int head_size = 8; head_size <= 256; head_size += 8) {
    check({.queries = batched(1, 70), .heads = 1, .head_size = head_size});
  }
}

TEST_P(Attention, QueriesThatSeeNothingGiveZeros) {
  const auto hide_by_bias = [](const AttentionTensors& tensors) {
    tensors.bias.slice(0, 2, 1).fill(-kInfinity);
    tensors.bias.slice(1, 0, 290).fill(-kInfinity);
  };
  check({.queries = batched(1, 5),
         .keys = batched(1, 300),
         .bias = Operand{{5, 300}},
         .edit = hide_by_bias});
}

TEST_P(Attention, ViewsThatModelsUse) {
  check_each_head_size({.queries = batched(2, 150),
                        .heads = 3,
                        .causal = true,
                        .q_layout = kHeadsFirst,
                        .k_layout = kHeadsFirst,
                        .v_layout = kHeadsFirst,
                        .out_layout = kHeadsFirst});
  check_each_head_size(
      {.queries = batched(2, 150), .heads = 4, .kv_heads = 2, .causal = true, .fused_qkv = true});
}

TEST_P(Attention, AnyLayoutOfEachTensor) {
  const std::vector<AttentionSpec> bases{
      {.queries = batched(2, 19), .keys = batched(2, 45)},
      {.queries = batched(1, 1), .keys = batched(1, 9), .heads = 1},
      {.type = Type::f32, .queries = batched(2, 9), .head_size = 12},
  };
  for (const AttentionSpec& base : bases) {
    const auto check_layouts = [&](Layout AttentionSpec::* tensor, const auto& layouts) {
      for (const Layout& layout : layouts) {
        AttentionSpec spec = base;
        spec.*tensor = layout;
        check(spec);
      }
    };
    check_layouts(&AttentionSpec::q_layout, kInputLayouts);
    check_layouts(&AttentionSpec::k_layout, kInputLayouts);
    check_layouts(&AttentionSpec::v_layout, kInputLayouts);
    check_layouts(&AttentionSpec::out_layout, kOutputLayouts);
    check_layouts(&AttentionSpec::lse_layout, kOutputLayouts);
  }
  const Layout shared{.repeated_axis = -4};
  check({.queries = batched(3, 50), .k_layout = shared, .v_layout = shared});
}

TEST_P(Attention, EmptyExtents) {
  for (const Type type : {Type::f16, Type::f32}) {
    check({.type = type, .queries = batched(0, 8)});
    check({.type = type, .queries = batched(2, 0), .keys = batched(2, 8)});
    check({.type = type, .queries = batched(2, 8), .keys = batched(2, 0)});
    check({.type = type, .queries = batched(2, 8), .keys = batched(2, 0), .sinks = Operand{{2}}});
    check({.type = type, .queries = batched(2, 8), .value_size = 0});
    check({.type = type, .queries = batched(2, 8), .head_size = 0, .value_size = 16, .scale = 1});
  }
}

TEST_P(Attention, ScoresThatGrowOrFallAlongTheKeys) {
  // Slow growth tests a running maximum that lags; fast growth, one that must not.
  for (const double growth_per_key : {0.01, 0.2, -0.2}) {
    const auto edit = [=](const AttentionTensors& tensors) {
      tensors.q.slice(3, 0, 1).fill(16);
      tensors.k.slice(3, 0, 1).fill([=](std::int64_t j) { return growth_per_key * (j - 450); });
    };
    AttentionSpec spec{.queries = batched(1, 130),
                       .keys = batched(1, 900),
                       .heads = 1,
                       .scale = 1.0 / 16,
                       .edit = edit};
    check_each_head_size(spec);
    spec.type = Type::f32;
    check(spec);
  }
}

TEST_P(Attention, NanReachesWhatUsesIt) {
  const auto edit = [](const AttentionTensors& tensors) {
    tensors.q.set({0, 5, 0, 3}, kNan);
    tensors.k.set({0, 199, 1, 0}, kNan);
    tensors.v.set({0, 70, 2, 9}, kNan);
  };
  for (const Type type : {Type::f16, Type::f32}) {
    check({.type = type, .queries = batched(2, 200), .heads = 4, .edit = edit});
  }
}

}  // namespace
}  // namespace kops_test
