// Softmax over the stored entries of each row, and its gradient.
#include "calls/sparse_softmax.hpp"

#include "support/fixture.hpp"

namespace kops_test {
namespace {

using GradientSpec = SparseSoftmaxBackwardSpec;

class SparseSoftmax : public OperationTest<SparseSoftmaxSpec> {
 protected:
  static void check_backward(const GradientSpec& spec) { DeviceTest::check(spec); }
  static void check_both(const SparseSoftmaxSpec& spec) { DeviceTest::check_both(spec); }

  /// Also checks in f32, whose bound is tight enough to show the smallest missing term.
  static void check_variants(SparseSoftmaxSpec spec) {
    for (const Type type : {Type::f16, Type::f32}) {
      spec.type = type;
      check(spec);
    }
  }

  /// One full block row of `columns`, and one of a single block.
  static Pattern one_long_line(std::int64_t block_size, std::int64_t columns) {
    return global_pattern(block_size, {2, columns / block_size});
  }

  /// Stands for [2, 2, 48, 80].
  static SparseSoftmaxSpec small() {
    return {.pattern = random_pattern(16, {2, 3, 5}), .batch = 2};
  }

  static SparseSoftmaxSpec with_every_term(SparseSoftmaxSpec spec) {
    const Shape dense = spec.pattern.dense_shape(spec.batch, spec.heads);
    spec.scale = 0.7;
    spec.bias = Operand{{dense[1], dense[2], dense[3]}};
    spec.key_bias = Operand{{dense[0], dense[3]}};
    spec.mask = Operand{{dense[0], 1, dense[2], dense[3]}};
    spec.causal = true;
    return spec;
  }
};
KOPS_RUN_ON_EACH_DEVICE(SparseSoftmax);

TEST_P(SparseSoftmax, EveryTypeAndBlockSize) {
  for (const std::int64_t size : kBlockSizes) {
    for (const Type type : kFloatTypes) {
      const SparseSoftmaxSpec spec{.type = type,
                                   .pattern = random_pattern(size, small_grid(size, 2)),
                                   .fast = type != Type::f64};
      check_both(spec);
      check(with_every_term(spec));
    }
  }
}

TEST_P(SparseSoftmax, ASharedLayoutInABatch) {
  for (const std::int64_t size : {16, 64}) {
    const SparseSoftmaxSpec spec{.pattern = random_pattern(size, {2, 3}), .batch = 2, .heads = 3};
    check_both(spec);
    check_both(with_every_term(spec));
  }
  check_both(
      with_every_term({.pattern = random_pattern(32, {3, 2}), .heads = 2, .fewest_axes = true}));
}

TEST_P(SparseSoftmax, LinesOfEveryLength) {
  const auto lower_triangle = [](auto, auto row, auto column) { return column <= row; };
  check_both({.pattern = pattern_where(16, {34, 34}, lower_triangle)});
  for (const std::int64_t size : kBlockSizes) {
    for (const std::int64_t columns : {size, std::int64_t{512}, 1024 + size, 4096 + size}) {
      check_both({.type = size % 64 == 0 ? Type::bf16 : Type::f16,
                  .pattern = one_long_line(size, columns)});
    }
  }
  for (const int columns : {256, 2048, 2064, 4096, 8208, 16400}) {
    check_both({.type = Type::f32, .pattern = one_long_line(16, columns)});
    if (columns > 8192)
      check_both({.type = Type::f32, .pattern = one_long_line(16, columns), .scale = 0.5});
    check(with_every_term({.type = Type::bf16, .pattern = one_long_line(16, columns)}));
  }
}

TEST_P(SparseSoftmax, ALineTooLongForAnyChipHuge) {
  SparseSoftmaxSpec spec{.type = Type::bf16, .pattern = one_long_line(16, 72000)};
  check_backward({.forward = spec, .in_place = GradientSpec::kOverDout});
  spec.type = Type::f32;
  spec.in_place = true;
  check(with_every_term(spec));
}

TEST_P(SparseSoftmax, EmptyLinesHeadsAndExtents) {
  for (const std::int64_t size : kBlockSizes) {
    check_both({.pattern = gapped_pattern(size, small_grid(size, 3)), .causal = size == 32});
  }
  for (const Shape& grid :
       {Shape{3, 4}, Shape{2, 3, 4}, Shape{0, 3, 4}, Shape{0, 4}, Shape{3, 0}}) {
    check_both(with_every_term({.pattern = empty_pattern(16, grid), .heads = 2}));
  }
  check_both({.pattern = full_pattern(16, {2, 2}), .batch = 0});
  check_both({.pattern = full_pattern(16, {2, 2}), .heads = 0});
}

TEST_P(SparseSoftmax, Scales) {
  for (const double scale : {0.125, 20.0, -1.5, 0.0}) {
    for (const Type type : {Type::f16, Type::f32}) {
      check_both({.type = type, .pattern = small().pattern, .scale = scale, .causal = true});
    }
  }
}

TEST_P(SparseSoftmax, BiasAndMaskOfEveryBroadcast) {
  std::vector<Shape> shapes{{2, 48, 80}, {48, 80}, {80}, {}};
  for (int broadcast_axes = 0; broadcast_axes < 16; ++broadcast_axes) {
    Shape& shape = shapes.emplace_back(Shape{2, 2, 48, 80});
    for (int axis = 0; axis < 4; ++axis) {
      if ((broadcast_axes >> axis & 1) != 0) shape[axis] = 1;
    }
  }
  for (const Shape& shape : shapes) {
    check_variants({.pattern = small().pattern, .batch = 2, .bias = Operand{shape}});
    check({.pattern = small().pattern, .batch = 2, .mask = Operand{shape}});
  }
}

TEST_P(SparseSoftmax, KeyBiasOfEveryBroadcast) {
  for (const Shape& shape : {Shape{2, 80}, Shape{1, 80}, Shape{80}, Shape{2, 1}, Shape{}}) {
    check_variants({.pattern = small().pattern, .batch = 2, .key_bias = Operand{shape}});
  }
}

TEST_P(SparseSoftmax, TermsOfOtherTypes) {
  for (const Type type : {Type::f16, Type::bf16, Type::f64}) {
    for (const auto& [bias, key_bias] :
         {std::pair{Type::f32, type}, {type, Type::f32}, {Type::f32, Type::f32}}) {
      SparseSoftmaxSpec spec = with_every_term(small());
      spec.type = type;
      spec.bias = Operand{{48, 80}, bias};
      spec.key_bias = Operand{{2, 80}, key_bias};
      spec.mask = Operand{{48, 80}, Type::u8};
      check(spec);
    }
  }
}

TEST_P(SparseSoftmax, TermsAreReadOnlyWhereThereAreBlocks) {
  const auto edit = [](const SparseSoftmaxTensors& tensors) {
    tensors.bias.slice(0, 16, 16).fill(kNan);
    tensors.bias.slice(1, 0, 16).fill(kNan);
    tensors.key_bias.slice(0, 48, 16).fill(kNan);
  };
  check_variants({.pattern = gapped_pattern(16, {3, 5}),
                  .bias = Operand{{48, 80}},
                  .key_bias = Operand{{80}},
                  .edit = edit});
}

TEST_P(SparseSoftmax, CausalFromAnyPosition) {
  using Position = std::optional<std::int64_t>;
  for (const Pattern& pattern : {random_pattern(16, {5, 8}, 0.7), full_pattern(64, {2, 1})}) {
    for (const Position position :
         std::vector<Position>{{}, 0, 1, 14, 15, 23, -1, -40, 1000, -1000, INT64_MAX, INT64_MIN}) {
      check_variants({.pattern = pattern, .causal = true, .q_position = position});
    }
    check({.pattern = pattern, .q_position = 0});
  }
}

TEST_P(SparseSoftmax, RowsWithNothingKeptGiveZerosOrNan) {
  SparseSoftmaxSpec spec = with_every_term(small());
  spec.edit = [](const SparseSoftmaxTensors& tensors) {
    tensors.x.slice(2, 3, 1).fill(-kInfinity);
    tensors.bias.slice(1, 20, 2).fill(-kInfinity);
    tensors.key_bias.slice(0, 1, 1).fill(-kInfinity);
    tensors.mask.slice(2, 32, 9).fill(0);
  };
  check_variants(spec);
  check_backward({spec});
  spec.nan_if_hidden = true;
  check_variants(spec);
}

TEST_P(SparseSoftmax, HiddenEntriesMayHoldAnything) {
  for (const double value : {kNan, kInfinity}) {
    // Block 1 lies above the diagonal, and the mask hides column 5 of the others.
    const auto edit = [=](const SparseSoftmaxTensors& tensors) {
      tensors.x.slice(1, 1, 1).fill(value);
      tensors.x.slice(3, 5, 1).fill(value);
      tensors.mask.set({5}, 0);
      tensors.mask.set({21}, 0);
    };
    check_variants(
        {.pattern = full_pattern(16, {2, 2}), .mask = Operand{{32}}, .causal = true, .edit = edit});
  }
}

TEST_P(SparseSoftmax, OneFiniteValueAnywhereInALongRow) {
  const auto edit = [](const SparseSoftmaxTensors& tensors) {
    tensors.x.fill(-kInfinity);
    for (int row = 0; row < 16; ++row) {
      tensors.x.set({0, row * 299 / 15, row, 15 - row}, 10);
    }
  };
  check_variants({.pattern = full_pattern(16, {1, 300}), .edit = edit});
}

TEST_P(SparseSoftmax, ValuesFarFromZero) {
  for (const double offset : {-1000, 1000}) {
    const auto edit = [=](const SparseSoftmaxTensors& tensors) {
      tensors.x.fill([=](std::int64_t i) { return offset + Random(i).with_outliers(); });
    };
    check_variants({.pattern = small().pattern, .edit = edit});
  }
}

TEST_P(SparseSoftmax, ANanSpoilsOnlyItsRow) {
  const auto edit = [](const SparseSoftmaxTensors& tensors) { tensors.x.set({0, 1, 7, 2}, kNan); };
  check_variants({.pattern = full_pattern(16, {2, 3}), .edit = edit});
}

TEST_P(SparseSoftmax, InPlace) {
  for (const Pattern& pattern :
       {random_pattern(16, {2, 7, 9}), random_pattern(128, {2, 2}), one_long_line(32, 2080)}) {
    for (const Type type : {Type::bf16, Type::f32}) {
      check({.type = type, .pattern = pattern, .causal = true, .in_place = true});
      for (const auto input : {GradientSpec::kOverDout, GradientSpec::kOverOut}) {
        check_backward({.forward = {.type = type, .pattern = pattern}, .in_place = input});
      }
    }
  }
  check({.pattern = small().pattern, .out_layout = kTransposed, .in_place = true});
}

TEST_P(SparseSoftmax, AnyStridesOfEachTensor) {
  SparseSoftmaxSpec spec = small();
  Operand& bias = spec.bias.emplace(Operand{{2, 48, 80}});
  Operand& key_bias = spec.key_bias.emplace(Operand{{2, 80}});
  Operand& mask = spec.mask.emplace(Operand{{2, 1, 48, 80}});
  GradientSpec backward{small()};
  const auto check_layouts = [](const auto& call, Layout& tensor, const auto& layouts) {
    for (const Layout& layout : layouts) {
      tensor = layout;
      DeviceTest::check(call);
    }
    tensor = {};
  };
  for (Layout* input : {&spec.x_layout, &bias.layout, &key_bias.layout, &mask.layout}) {
    check_layouts(spec, *input, kInputLayouts);
  }
  check_layouts(spec, spec.out_layout, kOutputLayouts);
  check_layouts(backward, backward.dout_layout, kInputLayouts);
  check_layouts(backward, backward.forward.out_layout, kOutputLayouts);
  check_layouts(backward, backward.dx_layout, kOutputLayouts);
}

TEST_P(SparseSoftmax, EveryRunGivesTheSameBits) {
  const SparseSoftmaxSpec spec{.type = Type::f32, .pattern = one_long_line(16, 4112)};
  expect_same_bits_in_any_workspace(prepare(device(), spec));
  expect_same_bits_in_any_workspace(prepare(device(), GradientSpec{spec}));
}

}  // namespace
}  // namespace kops_test
