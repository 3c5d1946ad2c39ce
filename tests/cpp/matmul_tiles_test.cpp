// Products large enough to reach what the tensor-core kernels do: tiles of up to 128 x 256,
// clusters, several waves, split sums, and copies of operands that are not aligned.
#include "calls/matmul.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

struct Sizes {
  std::int64_t m, n, k;
};

struct Orders {
  Layout a, b;
};

/// Both contiguous along K, which is what 8-bit tensor cores read.
constexpr Orders kAlongK{{}, kTransposed};
constexpr std::array<Orders, 4> kOrders{
    {{}, kAlongK, {kTransposed, {}}, {kTransposed, kTransposed}}};

/// f32 stands for tf32.
constexpr std::array kFastTypes{Type::f16, Type::bf16, Type::f32, Type::i8, Type::e4m3};

/// One shape for the large tiles, and one for each way of being skinny.
constexpr std::array<Sizes, 3> kKinds{{{136, 272, 208}, {16, 208, 1040}, {208, 48, 1040}}};

MatmulSpec product(Type type, Sizes sizes, Orders orders = kAlongK) {
  MatmulSpec spec{.type = type,
                  .a = {sizes.m, sizes.k},
                  .b = {sizes.k, sizes.n},
                  .tf32 = type == Type::f32,
                  .a_layout = orders.a,
                  .b_layout = orders.b};
  if (type == Type::i8) spec.out_type = Type::i32;
  if (is_fp8(type)) spec.out_type = Type::bf16;
  return spec;
}

class MatmulTiles : public DeviceTest {
 protected:
  /// The CPU's kernels have other tiles, so they get only a sample of the cases.
  void check(const MatmulSpec& spec) {
    constexpr int kCpuSampling = 7;
    if (on_gpu() || cases_++ % kCpuSampling == 0) DeviceTest::check(spec);
  }

 private:
  int cases_ = 0;
};
KOPS_RUN_ON_EACH_DEVICE(MatmulTiles);

class GpuMatmulTiles : public OperationTest<MatmulSpec> {};
KOPS_RUN_ON(GpuMatmulTiles, Device::cuda);

TEST_P(MatmulTiles, EdgesOfLargeTilesAndClusters) {
  for (const Sizes sizes : {Sizes{128, 256, 64}, {264, 520, 136}, {376, 248, 8}}) {
    for (const Orders& orders : kOrders) {
      check(product(Type::f16, sizes, orders));
    }
  }
  // Rows of `a` and columns of `b` may be any number where K is contiguous.
  for (const Type type : kFastTypes) {
    for (const Sizes sizes : {Sizes{257, 513, 144}, {127, 255, 16}, {65, 193, 1168}}) {
      check(product(type, sizes));
    }
  }
}

TEST_P(MatmulTiles, SkinnyOnEitherSide) {
  int turn = 0;
  for (const int narrow : {1, 7, 8, 9, 16, 17, 32, 33, 63, 64}) {
    for (const Sizes sizes : {Sizes{narrow, 328, 1104}, {329, narrow, 1104}}) {
      check(product(Type::f16, sizes));
      check(product(kFastTypes[1 + turn++ % 4], sizes));
    }
  }
  for (const Orders& orders : kOrders) {
    for (const Type type : {Type::bf16, Type::f32}) {
      check(product(type, {24, 200, 520}, orders));
      check(product(type, {200, 56, 520}, orders));
    }
  }
}

TEST_P(MatmulTiles, OddSizesInEachOrder) {
  for (const Orders& orders : kOrders) {
    for (const Sizes sizes : {Sizes{259, 263, 131}, {264, 257, 128}, {3, 261, 1031}}) {
      check(product(Type::f16, sizes, orders));
    }
    for (const Type type : {Type::bf16, Type::f32, Type::i8, Type::e4m3}) {
      check(product(type, {131, 141, 157}, orders));
    }
  }
}

TEST_P(MatmulTiles, OddStridesAndUnalignedPointers) {
  for (const auto tensor :
       {&MatmulSpec::a_layout, &MatmulSpec::b_layout, &MatmulSpec::out_layout}) {
    for (const Layout& change :
         {Layout{.padding = 16}, Layout{.padding = 3}, Layout{.offset = 1}, Layout{.offset = 4}}) {
      for (MatmulSpec spec : {product(Type::f16, kKinds[0]), product(Type::i8, kKinds[0]),
                              product(Type::bf16, kKinds[1])}) {
        (spec.*tensor).padding = change.padding;
        (spec.*tensor).offset = change.offset;
        check(spec);
      }
    }
  }
  for (const Sizes sizes : kKinds) {
    for (const Layout& layout : {kTransposed, Layout{.step = 2}, Layout{.reversed_axis = -2}}) {
      MatmulSpec spec = product(Type::f16, sizes);
      spec.out_layout = layout;
      check(spec);
    }
  }
}

TEST_P(MatmulTiles, Batches) {
  const std::vector<std::pair<Shape, Shape>> batches{
      {{3}, {3}}, {{}, {3}}, {{2, 1}, {1, 2}}, {{2, 2}, {2, 1}}};
  for (const auto& [of_a, of_b] : batches) {
    for (MatmulSpec spec :
         {product(Type::f16, {136, 136, 72}, {}), product(Type::bf16, {131, 133, 75}),
          product(Type::i8, {136, 144, 80}), product(Type::f16, {8, 136, 1032})}) {
      spec.a.insert(spec.a.begin(), of_a.begin(), of_a.end());
      spec.b.insert(spec.b.begin(), of_b.begin(), of_b.end());
      check(spec);
    }
  }
  // Heads that interleave in memory, with a bias for each.
  check({.type = Type::f16,
         .a = {2, 3, 136, 64},
         .b = {2, 3, 64, 136},
         .bias = Operand{{3, 1, 136}},
         .a_layout = kHeadsFirst,
         .out_layout = kHeadsFirst});
}

TEST_P(MatmulTiles, EveryTermOnTheFastTypes) {
  std::size_t turn = 0;
  for (const Type type : kFastTypes) {
    for (const Sizes sizes : {kKinds[0], kKinds[1], kKinds[2], Sizes{131, 135, 77}}) {
      MatmulSpec spec = product(type, sizes);
      if (size_of(type) == 1) {
        spec.out_type = std::array{Type::f16, Type::bf16, Type::f32}[turn % 3];
        spec.scale_a = Operand{{sizes.m}};
        spec.scale_b = Operand{{sizes.n}};
      }
      // As a linear layer has them. A small alpha keeps most values where the functions bend.
      spec.alpha = 0.0625;
      spec.bias = Operand{{sizes.n}};
      spec.activation = kActivations[turn++ % kActivations.size()];
      check(spec);

      if (size_of(type) == 2 && turn % 2 == 0) spec.out_type = Type::f32;
      spec.beta = -0.5;
      spec.bias = Operand{{sizes.m, turn % 3 == 0 ? 1 : sizes.n}, Type::f32};
      spec.activation = kActivations[(turn + 1) % kActivations.size()];
      check(spec);
    }
  }
}

TEST_P(MatmulTiles, NanStaysInItsRowAndColumn) {
  for (const Sizes sizes : {kKinds[0], kKinds[1], Sizes{131, 135, 77}}) {
    for (const Type type : {Type::f16, Type::e4m3}) {
      MatmulSpec spec = product(type, sizes);
      // The first of a row follows the last of the row before, and whatever pads it.
      spec.edit = [](const MatmulTensors& tensors) {
        tensors.a.set({5, 0}, kNan);
        tensors.b.set({0, 129}, kNan);
      };
      check(spec);
    }
  }
}

TEST_P(MatmulTiles, Int8IsExactAtMinus128) {
  for (const Sizes sizes : {Sizes{16, 72, 16400}, {136, 136, 2064}, {131, 67, 2051}}) {
    MatmulSpec spec = product(Type::i8, sizes);
    spec.edit = [](const MatmulTensors& tensors) {
      tensors.a.fill([](std::int64_t i) { return Random(i).pick({-128, -128, -127}); });
      tensors.b.fill([](std::int64_t i) { return Random(i, 1).pick({-128, -128, -125}); });
      tensors.a.slice(0, 0, 1).fill(-128);
      tensors.b.slice(1, 0, 1).fill(-128);
      tensors.b.slice(1, 1, 1).fill(127);
    };
    check(spec);
  }
}

TEST_P(MatmulTiles, Fp8SumsMoveToF32) {
  // Tensor cores sum 128 of these products exactly, and lose whole ones from a sum of thousands.
  const auto edit = [](const MatmulTensors& tensors) {
    tensors.a.fill([](std::int64_t i) { return Random(i).between(4, 8) / 8.0; });
    tensors.b.fill([](std::int64_t i) { return Random(i, 1).between(4, 8) / 8.0; });
  };
  for (const Sizes sizes : {Sizes{16, 80, 32768}, {144, 144, 8192}}) {
    for (const Type b_type : {Type::e4m3, Type::e5m2}) {
      MatmulSpec spec = product(Type::e4m3, sizes);
      spec.b_type = b_type;
      spec.out_type = Type::f32;
      spec.edit = edit;
      check(spec);
    }
  }
}

TEST_P(GpuMatmulTiles, LongSumsGiveTheSameBitsEachTime) {
  for (const Type type : {Type::f16, Type::f32, Type::e4m3}) {
    for (const Sizes sizes : {Sizes{1, 128, 16400}, {48, 272, 8208}, {144, 144, 8208}}) {
      MatmulSpec spec = product(type, sizes);
      spec.out_type = Type::f32;  // A narrower type would hide the order of the sum.
      const Call call = prepare(device(), spec);
      check_every_candidate(call);
      expect_same_bits_in_any_workspace(call);
    }
  }
}

TEST_P(GpuMatmulTiles, SeveralWavesOfTilesHuge) {
  // An H200 runs 132 tiles at once, and these have 272 or more of the largest.
  MatmulSpec fused = product(Type::f16, {2056, 3848, 136}, {});
  fused.bias = Operand{{3848}};
  check(fused);
  check(product(Type::i8, {17000, 272, 144}));
  check(product(Type::bf16, {257, 24001, 75}));
  check(product(Type::e4m3, {8, 40000, 272}));
  check({.type = Type::f16, .a = {300, 72, 72}, .b = {300, 72, 72}});
}

TEST_P(GpuMatmulTiles, OrdinaryInputsHaveKernelsOfOurOwn) {
  for (const Type type : {Type::f16, Type::bf16, Type::i8, Type::e4m3}) {
    MatmulSpec large = product(type, {256, 512, 256});
    large.hopper_kernel = "sm90_wgmma";
    if (size_of(type) == 2) large.tensor_core_kernel = "sm80_mma";
    check(large);
    MatmulSpec skinny = product(type, {16, 1024, 1024});
    skinny.hopper_kernel = "sm90_skinny";
    check(skinny);
  }
}

}  // namespace
}  // namespace kops_test
