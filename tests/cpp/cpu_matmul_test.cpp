// The edges of the CPU's register tiles, panels, slices and parts, in every config.
#include "calls/matmul.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

/// One type for each microkernel. f16 differs from bf16 only where there are dot instructions.
constexpr std::array kTypes{Type::f32, Type::f64, Type::bf16, Type::i8};
constexpr std::array kStreamedTypes{Type::f32, Type::f64, Type::f16, Type::bf16, Type::i8};

MatmulSpec product(Type type, std::int64_t m, std::int64_t n, std::int64_t k, Layout b = {}) {
  MatmulSpec spec{.type = type, .a = {m, k}, .b = {k, n}, .b_layout = b};
  // An f32 result shows a lost term, which rounding to 16 bits might hide.
  if (type != Type::f64) spec.out_type = type == Type::i8 ? Type::i32 : Type::f32;
  return spec;
}

class CpuMatmul : public DeviceTest {
 protected:
  /// Checks each config of one kernel, which must take the problem.
  static void check(const std::string& kernel, const MatmulSpec& spec) {
    const Call call = prepare(device(), spec);
    int configs = 0;
    for (const std::string& candidate : call.dry_run(make_exec(KOPS_TUNE_OFF)).candidates) {
      if (kernel_of(candidate) != kernel) continue;
      expect_right(call, make_exec(KOPS_TUNE_OFF, candidate.c_str()));
      ++configs;
    }
    EXPECT_GT(configs, 0) << kernel << " declined " << call.label;
  }
};
KOPS_RUN_ON(CpuMatmul, Device::cpu);

TEST_P(CpuMatmul, EveryRegisterTile) {
  for (const Type type : kTypes) {
    for (const int m : {1, 2, 3, 4, 5, 6, 7, 8, 15}) {
      // One to four vectors of 2, 4, 8 and 16 lanes.
      for (const int n : {2, 4, 5, 12, 16, 21, 32, 45, 64}) {
        check("blocked", product(type, m, n, 5));
      }
    }
  }
}

TEST_P(CpuMatmul, EveryRaggedWordInEachOrder) {
  for (const Type type : {Type::bf16, Type::i8}) {
    for (const int k : {1, 2, 3, 4, 31, 32, 33, 63, 64, 66, 129}) {
      for (const Layout& layout : {Layout{}, kTransposed, Layout{.step = 2}}) {
        MatmulSpec spec = product(type, 7, 19, k, layout);
        spec.a_layout = layout;
        check("blocked", spec);
      }
    }
  }
}

TEST_P(CpuMatmul, EdgesOfPanelsAndSlices) {
  for (const Type type : kTypes) {
    // One more than the deepest slice.
    const int k = 4096 / size_of(type) + 1;
    check("blocked", product(type, 7, 257, k));
    check("blocked", product(type, 7, 129, k - 1, kTransposed));
    // A narrow panel is up to many times as deep.
    check("blocked", product(type, 9, 3, 8 * k));
  }
}

TEST_P(CpuMatmul, EdgesOfStripsAndBlocks) {
  for (const Type type : kTypes) {
    for (const Layout& a : {Layout{}, kTransposed}) {
      MatmulSpec spec = product(type, 97, 17, 130);
      spec.a_layout = a;
      check("blocked", spec);
    }
    check("blocked", product(type, 2113, 3, 2));
  }
}

TEST_P(CpuMatmul, SumsThatBuildUpInTheResult) {
  for (const Layout& out : {Layout{.padding = 3}, Layout{.reversed_axis = -2}, kTransposed}) {
    for (const double beta : {0.0, 0.5}) {
      MatmulSpec spec = product(Type::f32, 16, 144, 1030);
      spec.alpha = 0.03125;
      spec.beta = beta;
      spec.bias = Operand{{144}};
      spec.activation = KOPS_ACTIVATION_SILU;
      spec.out_layout = out;
      check("blocked", spec);
    }
  }
}

TEST_P(CpuMatmul, FewRowsInEachOrder) {
  for (const Type type : kStreamedTypes) {
    for (const int m : {1, 2, 3, 4, 5, 6, 8}) {
      check("few_rows", product(type, m, 131, 67));
      check("few_rows", product(type, m, 11, 131, kTransposed));
    }
    check("few_rows", product(type, 3, 70, 130, {.misalignment = 1}));
    check("few_rows", product(type, 3, 7, 130, {.swapped_axis = -1, .misalignment = 1}));
  }
  for (const Type type : {Type::f32, Type::e5m2}) {
    check("few_rows", product(type, 2, 133, 70, {.step = 2}));
    check("few_rows", product(type, 2, 7, 133, {.swapped_axis = -1, .step = 2}));
  }
}

TEST_P(CpuMatmul, FewRowsAcrossBlocksAndSlices) {
  check("few_rows", product(Type::f32, 1, 4099, 19));
  check("few_rows", product(Type::f32, 48, 690, 50));
  check("few_rows", product(Type::f32, 48, 49, 710));
  for (const Type type : kStreamedTypes) {
    check("few_rows", product(type, 8, 9, 4099, kTransposed));
  }
}

TEST_P(CpuMatmul, FewRowsInSeveralParts) {
  for (const Type type : kTypes) {
    check("few_rows", product(type, 1, 261, 523));
    check("few_rows", product(type, 2, 261, 523));
    check("few_rows", product(type, 1, 261, 513));  // one more than two even parts
    check("few_rows", product(type, 1, 5, 26251, kTransposed));
  }
  check("few_rows", {.type = Type::f16,
                     .a = {2, 1, 131},
                     .b = {2, 131, 1030},
                     .beta = 0.5,
                     .bias = Operand{{1030}},
                     .activation = KOPS_ACTIVATION_RELU});
}

TEST_P(CpuMatmul, Int8IsExactAtBothEndsOfItsRange) {
  for (const Layout& b : {Layout{}, kTransposed}) {
    MatmulSpec spec = product(Type::i8, 7, 66, 259, b);
    spec.edit = [](const MatmulTensors& tensors) {
      tensors.a.fill(-128);
      tensors.b.fill(-128);
      tensors.a.slice(0, 1, 1).fill(127);
      tensors.b.slice(1, 1, 1).fill(127);
    };
    check("blocked", spec);
    check("few_rows", spec);
  }
}

TEST_P(CpuMatmul, OnlyDotConfigsMayFlushSubnormalBf16) {
  MatmulSpec spec = product(Type::bf16, 2, 16, 64, kTransposed);
  spec.edit = [](const MatmulTensors& tensors) {
    tensors.a.fill(0x1p-130);
    tensors.b.fill(0x1p120);
  };
  const Call call = prepare(device(), spec);
  int exact_configs = 0;
  for (const std::string& candidate : call.dry_run(make_exec(KOPS_TUNE_OFF)).candidates) {
    if (candidate.find("dot_") != std::string::npos) continue;
    expect_right(call, make_exec(KOPS_TUNE_OFF, candidate.c_str()));
    ++exact_configs;
  }
  EXPECT_GE(exact_configs, 2);
}

}  // namespace
}  // namespace kops_test
