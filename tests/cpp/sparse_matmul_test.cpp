// SDD, DSD and DDS. Each test runs for all three.
#include "calls/sparse_matmul.hpp"

#include "support/fixture.hpp"

namespace kops_test {
namespace {

class SparseMatmul : public DeviceTest {
 protected:
  static void check_products(SparseMatmulSpec spec) {
    for (const Product product : kProducts) {
      spec.product = product;
      check(spec);
    }
  }

  static void check_transposes(SparseMatmulSpec spec) {
    for (const bool transpose : {false, true}) {
      spec.transpose_sparse = transpose;
      check_products(spec);
    }
  }
};
KOPS_RUN_ON_EACH_DEVICE(SparseMatmul);

TEST_P(SparseMatmul, OneBlock) {
  for (const std::int64_t size : kBlockSizes) {
    check_transposes({.pattern = full_pattern(size, {1, 1}), .extent = 64, .fast = true});
  }
}

TEST_P(SparseMatmul, EveryTypeAndBlockSize) {
  for (const std::int64_t size : kBlockSizes) {
    const Pattern pattern = random_pattern(size, small_grid(size, 2));
    for (const Type type : kFloatTypes) {
      const bool transpose = type == Type::bf16 || type == Type::f64;
      check_products(
          {.type = type, .pattern = pattern, .transpose_sparse = transpose, .fast = true});
    }
    check_transposes({.type = Type::f32, .pattern = pattern, .tf32 = true, .fast = true});
  }
}

TEST_P(SparseMatmul, Tf32ChangesNoOtherType) {
  for (const Type type : {Type::f16, Type::f64}) {
    check_products({.type = type, .pattern = random_pattern(16, {4, 5}), .tf32 = true});
  }
}

TEST_P(SparseMatmul, EachOperandRowMajorAndColumnMajor) {
  for (const std::int64_t size : kBlockSizes) {
    const Pattern pattern = random_pattern(size, {96 / size + 1, 128 / size + 1}, 0.7);
    for (int choice = 0; choice < 16; ++choice) {
      const auto order = [=](int bit) { return (choice & bit) != 0 ? kTransposed : Layout{}; };
      SparseMatmulSpec spec{.type = size % 64 == 0 ? Type::bf16 : Type::f16,
                            .pattern = pattern,
                            .transpose_sparse = (choice & 8) != 0,
                            .a_layout = order(1),
                            .b_layout = order(2),
                            .out_layout = order(4),
                            .fast = true};
      check_products(spec);
      // Only a GPU has code of its own for tf32.
      spec.type = Type::f32;
      spec.tf32 = true;
      if (on_gpu() || size == 16) check_products(spec);
    }
  }
}

TEST_P(SparseMatmul, SharedAndPerHeadLayoutsInABatch) {
  for (const std::int64_t size : {16, 64}) {
    for (const Shape& grid : {Shape{3, 2}, Shape{3, 3, 2}}) {
      check_transposes(
          {.pattern = random_pattern(size, grid), .batch = 2, .heads = 3, .fast = true});
    }
  }
  check_products({.pattern = random_pattern(16, {8, 32, 32}, 0.06), .extent = 8, .fast = true});
}

TEST_P(SparseMatmul, RegularLayouts) {
  for (const std::int64_t size : {16, 32}) {
    const Shape grid{2, 288 / size, 352 / size};
    for (const Pattern& pattern :
         {full_pattern(size, grid), strided_pattern(size, grid, 3), global_pattern(size, grid)}) {
      check_transposes({.pattern = pattern, .extent = 24, .fast = true});
    }
  }
}

TEST_P(SparseMatmul, EmptyLinesAndHeadsGiveZeros) {
  for (const std::int64_t size : kBlockSizes) {
    check_transposes({.pattern = gapped_pattern(size, small_grid(size, 3)), .extent = 24});
  }
  check_transposes({.type = Type::f32, .pattern = gapped_pattern(16, {3, 5, 4})});
}

TEST_P(SparseMatmul, EmptyExtents) {
  for (const Type type : {Type::f16, Type::f32}) {
    const Pattern pattern = random_pattern(16, {3, 4});
    check_transposes({.type = type, .pattern = pattern, .heads = 2, .extent = 0});
    check_products({.type = type, .pattern = pattern, .batch = 0});
    check_products({.type = type, .pattern = pattern, .heads = 0});
    for (const Shape& grid :
         {Shape{3, 4}, Shape{2, 3, 4}, Shape{0, 3, 4}, Shape{0, 4}, Shape{3, 0}}) {
      check_transposes({.type = type, .pattern = empty_pattern(16, grid), .heads = 2});
    }
  }
}

TEST_P(SparseMatmul, ExtentsAroundTileEdges) {
  for (const int extent : {1, 7, 8, 16, 33, 63, 64, 72, 128, 129, 136, 256, 264, 520}) {
    for (const auto& [type, size] : {std::pair{Type::f16, 16}, {Type::bf16, 64}, {Type::f32, 32}}) {
      check_products({.type = type,
                      .pattern = random_pattern(size, {64 / size + 1, 64 / size}, 0.7),
                      .extent = extent,
                      .tf32 = extent % 16 == 8,
                      .fast = extent % 8 == 0});
    }
  }
}

TEST_P(SparseMatmul, ExtentsOfThousands) {
  for (const std::int64_t size : kBlockSizes) {
    const Pattern pattern = full_pattern(size, {1, size == 16 ? 5 : 1});
    check_products({.type = Type::bf16, .pattern = pattern, .extent = 2056, .fast = true});
  }
  for (const Type type : {Type::f16, Type::f32}) {
    check_products({.type = type, .pattern = random_pattern(16, {2, 3}), .extent = 4099});
  }
}

TEST_P(SparseMatmul, LongLines) {
  for (const std::int64_t size : kBlockSizes) {
    const Pattern pattern = global_pattern(size, {size == 16 ? 5 : 2, 4224 / size});
    check_transposes({.pattern = pattern, .extent = 16, .fast = true});
  }
  check_transposes({.type = Type::f32, .pattern = global_pattern(16, {300, 2}), .extent = 9});
  // Wider than the panel that the CPU keeps.
  check_products({.type = Type::f32, .pattern = full_pattern(16, {1, 520}), .extent = 9});
}

// The kernels may cut a line that is far longer than the rest into pieces.
TEST_P(SparseMatmul, GlobalLinesAmongShortOnes) {
  for (const std::int64_t size : kBlockSizes) {
    if (!on_gpu() && size != 16) continue;
    check_products({.pattern = global_pattern(size, {size == 16 ? 2 : 1, 1536 / size, 1536 / size}),
                    .extent = on_gpu_else(72, 8),
                    .fast = true});
  }
}

TEST_P(SparseMatmul, InputsBroadcast) {
  for (const Shape& grid : {Shape{3, 2}, Shape{3, 3, 2}}) {
    for (int choice = 1; choice < 16; ++choice) {
      check_products({.pattern = random_pattern(16, grid),
                      .batch = 2,
                      .heads = 3,
                      .transpose_sparse = choice % 3 == 0,
                      .a_broadcast = {(choice & 1) != 0, (choice & 2) != 0},
                      .b_broadcast = {(choice & 4) != 0, (choice & 8) != 0},
                      .fast = true});
    }
  }
}

TEST_P(SparseMatmul, LeadingAxesMayBeLeftOut) {
  for (const Pattern& pattern :
       {full_pattern(32, {1, 1}), random_pattern(16, {3, 4}), random_pattern(16, {2, 3, 4})}) {
    SparseMatmulSpec spec{.pattern = pattern, .fewest_axes = true, .fast = true};
    check_transposes(spec);
    spec.batch = 2;
    spec.heads = 3;
    spec.b_broadcast = {true, true};
    check_products(spec);
  }
}

TEST_P(SparseMatmul, AnyStridesOfEachTensor) {
  for (const Type type : {Type::f16, Type::f32}) {
    SparseMatmulSpec spec{.type = type,
                          .pattern = random_pattern(16, {2, 2, 3}),
                          .batch = type == Type::f16 ? 2 : 1,
                          .extent = 24,
                          .transpose_sparse = type == Type::f32,
                          .tf32 = on_gpu()};
    const auto check_layouts = [&](Layout& tensor, const auto& layouts) {
      for (const Layout& layout : layouts) {
        tensor = layout;
        check_products(spec);
      }
      tensor = {};
    };
    check_layouts(spec.a_layout, kInputLayouts);
    check_layouts(spec.b_layout, kInputLayouts);
    check_layouts(spec.out_layout, kOutputLayouts);
  }
}

TEST_P(SparseMatmul, EveryRunGivesTheSameBits) {
  for (const Product product : kProducts) {
    expect_same_bits_in_any_workspace(prepare(
        device(), SparseMatmulSpec{
                      .product = product, .pattern = global_pattern(16, {40, 100}), .extent = 72}));
  }
}

// A persistent kernel's blocks each run several tiles only when there are hundreds.
TEST_P(SparseMatmul, HundredsOfTilesHuge) {
  for (const std::int64_t size : kBlockSizes) {
    check_products({.pattern = random_pattern(size, {2, 512 / size, 256 / size}, 0.4),
                    .batch = on_gpu_else(20, 1),
                    .extent = on_gpu_else(136, 8),
                    .transpose_sparse = size % 64 == 32,
                    .fast = true});
  }
}

}  // namespace
}  // namespace kops_test
