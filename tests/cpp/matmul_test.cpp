#include "calls/matmul.hpp"

#include "support/fixture.hpp"

namespace kops_test {
namespace {

class Matmul : public OperationTest<MatmulSpec> {};
KOPS_RUN_ON_EACH_DEVICE(Matmul);

TEST_P(Matmul, SizesAroundTileEdges) {
  const std::vector<std::array<int, 3>> sizes{
      {1, 1, 1},    {1, 64, 200},  {200, 1, 64},   {2, 3, 5},      {15, 17, 33},
      {64, 64, 64}, {65, 63, 129}, {129, 136, 72}, {7, 1031, 300}, {257, 130, 1025},
  };
  for (const Type type : kFloatTypes) {
    for (const auto& [m, n, k] : sizes) {
      check({.type = type, .a = {m, k}, .b = {k, n}});
    }
  }
}

TEST_P(Matmul, OrdinaryInputsTakeAFastKernel) {
  for (const Type type : kFloatTypes) {
    for (const Layout& a : {Layout{}, kTransposed}) {
      for (const Layout& b : {Layout{}, kTransposed}) {
        check({.type = type,
               .a = {96, 160},
               .b = {160, 128},
               .a_layout = a,
               .b_layout = b,
               .fast = true});
      }
    }
  }
  check(
      {.type = Type::f16, .a = {3, 96, 64}, .b = {64, 128}, .bias = Operand{{128}}, .fast = true});
}

TEST_P(Matmul, HalfInputsGiveF32) {
  for (const Type type : kHalfTypes) {
    check({.type = type, .out_type = Type::f32, .a = {72, 256}, .b = {256, 40}});
    check({.type = type,
           .out_type = Type::f32,
           .a = {33, 65},
           .b = {65, 17},
           .beta = 1,
           .bias = Operand{{17}}});
  }
}

TEST_P(Matmul, VectorsAndBatchesFollowNumpy) {
  const std::vector<std::pair<Shape, Shape>> pairs{
      {{40}, {40}},
      {{40}, {40, 24}},
      {{24, 40}, {40}},
      {{40}, {3, 40, 24}},
      {{3, 24, 40}, {40}},
      {{3, 16, 40}, {3, 40, 24}},
      {{3, 16, 40}, {40, 24}},
      {{16, 40}, {3, 40, 24}},
      {{2, 1, 9, 40}, {3, 40, 7}},
      {{2, 3, 16, 40}, {2, 1, 40, 24}},
      {{2, 1, 2, 1, 5, 8}, {3, 1, 2, 8, 4}},
  };
  for (const Type type : {Type::bf16, Type::f32}) {
    for (const auto& [a, b] : pairs) {
      check({.type = type, .a = a, .b = b});
    }
  }
  check({.a = {40}, .b = {3, 40, 24}, .bias = Operand{{3, 24}}});
  check({.a = {3, 24, 40}, .b = {40}, .bias = Operand{{24}}});
}

TEST_P(Matmul, AnyLayoutOfEachTensor) {
  const std::vector<MatmulSpec> bases{
      {.type = Type::f16, .a = {2, 24, 40}, .b = {2, 40, 32}},
      {.type = Type::f32, .a = {3, 17, 9}, .b = {9, 21}, .beta = 0.5},
      {.type = Type::bf16, .a = {1, 1, 16}, .b = {1, 16, 8}},
  };
  for (const MatmulSpec& base : bases) {
    for (const auto tensor : {&MatmulSpec::a_layout, &MatmulSpec::b_layout}) {
      for (const Layout& layout : kInputLayouts) {
        MatmulSpec spec = base;
        spec.*tensor = layout;
        check(spec);
      }
    }
    for (const Layout& layout : kOutputLayouts) {
      MatmulSpec spec = base;
      spec.out_layout = layout;
      check(spec);
    }
  }
}

TEST_P(Matmul, AlphaAndBeta) {
  for (const Type type : kFloatTypes) {
    for (const auto& [alpha, beta] : {std::pair{0.3, 0.0}, {1.0, 1.0}, {-2.0, 0.7}, {0.0, -1.0}}) {
      check({.type = type, .a = {40, 64}, .b = {64, 48}, .alpha = alpha, .beta = beta});
    }
  }
  check({.a = {20, 1500}, .b = {1500, 30}, .beta = -1, .activation = KOPS_ACTIVATION_RELU});
}

TEST_P(Matmul, BiasBroadcasts) {
  for (const Shape& shape :
       {Shape{48}, Shape{40, 1}, Shape{40, 48}, Shape{2, 1, 48}, Shape{2, 40, 48}, Shape{}}) {
    const Shape a{2, 40, 64};
    check({.type = Type::f16, .a = a, .b = {64, 48}, .bias = Operand{shape}});
    check({.type = Type::bf16, .a = a, .b = {2, 64, 48}, .bias = Operand{shape, Type::f32}});
    check({.a = a, .b = {64, 48}, .beta = 1, .bias = Operand{shape}, .out_layout = kTransposed});
    check({.type = Type::f64, .a = a, .b = {64, 48}, .bias = Operand{shape, Type::f32}});
  }
}

TEST_P(Matmul, AnyLayoutOfBias) {
  for (const Layout& layout : kInputLayouts) {
    for (const Shape& shape : {Shape{64}, Shape{32, 64}}) {
      check({.type = Type::f16,
             .a = {32, 64},
             .b = {64, 64},
             .bias = Operand{.shape = shape, .layout = layout}});
    }
  }
}

TEST_P(Matmul, ActivationsKeepTheLargestValuesFinite) {
  for (const kops_activation activation : kActivations) {
    check({.type = Type::bf16,
           .a = {48, 64},
           .b = {64, 56},
           .bias = Operand{{56}},
           .activation = activation,
           .edit = [](const MatmulTensors& tensors) { tensors.bias.fill(2e38); }});
  }
}

TEST_P(Matmul, Activations) {
  for (const Type type : kFloatTypes) {
    for (const kops_activation activation : kActivations) {
      // A small alpha keeps most values where the functions bend.
      MatmulSpec spec{
          .type = type, .a = {48, 64}, .b = {64, 56}, .alpha = 0.125, .activation = activation};
      check(spec);
      spec.bias = Operand{{56}};
      check(spec);
      spec.alpha = 8;
      spec.beta = 0.5;
      check(spec);
    }
  }
}

TEST_P(Matmul, Tf32OnlyWhenAskedFor) {
  check({.a = {128, 64}, .b = {64, 128}, .tf32 = true, .fast = true});
  check({.a = {128, 64}, .b = {64, 128}});
  check({.type = Type::f64, .a = {32, 64}, .b = {64, 32}, .tf32 = true});
}

TEST_P(Matmul, EmptyExtents) {
  check({.a = {0, 8}, .b = {8, 4}});
  check({.a = {4, 8}, .b = {8, 0}});
  check({.a = {0, 4, 8}, .b = {8, 4}});
}

TEST_P(Matmul, AnEmptySumLeavesTheOtherTerms) {
  for (const Type type : kFloatTypes) {
    check({.type = type, .a = {8, 0}, .b = {0, 16}});
    check({.type = type,
           .a = {2, 8, 0},
           .b = {0, 16},
           .beta = 2,
           .bias = Operand{{16}},
           .activation = KOPS_ACTIVATION_SILU});
  }
  check({.type = Type::i8, .out_type = Type::i32, .a = {8, 0}, .b = {0, 16}});
}

TEST_P(Matmul, NanReachesItsRowAndColumn) {
  const auto edit = [](const MatmulTensors& tensors) {
    tensors.a.set({3, 63}, kNan);
    tensors.b.set({0, 17}, kNan);
  };
  for (const Type type : {Type::f16, Type::f32}) {
    for (const kops_activation activation : kActivations) {
      check({.type = type, .a = {32, 64}, .b = {64, 32}, .activation = activation, .edit = edit});
    }
  }
}

TEST_P(Matmul, Int8GivesExactIntegers) {
  const std::vector<std::array<int, 3>> sizes{
      {17, 16, 16}, {1, 1, 1}, {64, 128, 256}, {33, 35, 37}, {20, 24, 4100}};
  for (const auto& [m, n, k] : sizes) {
    for (const Layout& b : {Layout{}, kTransposed}) {
      check({.type = Type::i8, .out_type = Type::i32, .a = {m, k}, .b = {k, n}, .b_layout = b});
    }
  }
  check({.type = Type::i8,
         .out_type = Type::i32,
         .a = {3, 16, 32},
         .b = {3, 32, 16},
         .b_layout = kTransposed});
}

// Otherwise the tests of its known faults would pass without running it.
TEST_P(Matmul, CublasltIsACandidateWhereItIsInstalled) {
  if (!on_gpu()) GTEST_SKIP();
  const MatmulSpec spec{.type = Type::i8,
                        .out_type = Type::i32,
                        .a = {17, 16},
                        .b = {16, 16},
                        .b_layout = kTransposed};
  const Report report = prepare(device(), spec).dry_run(make_exec(KOPS_TUNE_OFF));
  if (lacks_cublaslt(report)) GTEST_SKIP();
  EXPECT_GT(std::ranges::count(report.candidates, "cublaslt", kernel_of), 0);
}

TEST_P(Matmul, Int8SumsBeyondThePrecisionOfF32) {
  const auto edit = [](const MatmulTensors& tensors) {
    tensors.a.fill([](std::int64_t i) { return Random(i).pick({-128, -127}); });
    tensors.b.fill([](std::int64_t i) { return Random(i, 1).pick({-128, -125}); });
  };
  check({.type = Type::i8,
         .out_type = Type::i32,
         .a = {16, 4096},
         .b = {4096, 16},
         .b_layout = kTransposed,
         .edit = edit});
}

TEST_P(Matmul, EightBitInputsWithScales) {
  const std::vector<std::pair<Type, Type>> inputs{{Type::i8, Type::i8},
                                                  {Type::e4m3, Type::e4m3},
                                                  {Type::e4m3, Type::e5m2},
                                                  {Type::e5m2, Type::e4m3},
                                                  {Type::e5m2, Type::e5m2}};
  const std::vector<std::pair<Shape, Shape>> scales{
      {{}, {1}}, {{48}, {32}}, {{48, 1}, {1, 32}}, {{1}, {32}}};
  for (const auto& [a_type, b_type] : inputs) {
    for (const Type out_type : {Type::f16, Type::bf16, Type::f32}) {
      MatmulSpec spec{.type = a_type,
                      .b_type = b_type,
                      .out_type = out_type,
                      .a = {48, 160},
                      .b = {160, 32},
                      .alpha = 0.125,
                      .b_layout = kTransposed};
      check(spec);
      for (const auto& [scale_a, scale_b] : scales) {
        spec.scale_a = Operand{scale_a};
        spec.scale_b = Operand{scale_b};
        check(spec);
      }
    }
  }
}

TEST_P(Matmul, EightBitInputsWithEveryOtherTerm) {
  for (const Type type : {Type::i8, Type::e4m3}) {
    check({.type = type,
           .out_type = Type::bf16,
           .a = {2, 19, 45},
           .b = {45, 23},
           .beta = 0.5,
           .bias = Operand{{23}},
           .scale_a = Operand{.shape = {19}, .layout = {.step = 2}},
           .activation = KOPS_ACTIVATION_GELU});
    check({.type = type,
           .out_type = Type::f16,
           .a = {32, 2048},
           .b = {2048, 64},
           .bias = Operand{{64}},
           .scale_b = Operand{.shape = {1}, .layout = {.offset = 1}},
           .b_layout = kTransposed});
  }
}

TEST_P(Matmul, PartialSumsMayPassTheRangeOfF16) {
  constexpr int kDepth = 8192;
  const auto edit = [](const MatmulTensors& tensors) {
    tensors.a.fill(16);
    tensors.b.fill(16);
    tensors.b.slice(0, kDepth / 2 + 1, kDepth / 2 - 1).fill(-16);
  };
  check({.type = Type::f16, .a = {16, kDepth}, .b = {kDepth, 16}, .edit = edit});
}

TEST_P(Matmul, ManyTilesHuge) {
  check({.type = Type::f16, .a = {1100, 520}, .b = {520, 1304}, .row_sampling = 7, .fast = true});
  check({.a = {701, 1100}, .b = {1100, 1033}, .b_layout = kTransposed, .row_sampling = 7});
}

}  // namespace
}  // namespace kops_test
