#include "calls/softmax.hpp"

#include "support/fixture.hpp"

namespace kops_test {
namespace {

class Softmax : public OperationTest<SoftmaxSpec> {};
KOPS_RUN_ON_EACH_DEVICE(Softmax);

TEST_P(Softmax, ShortRows) {
  for (const Type type : kFloatTypes) {
    for (const int length : {1, 2, 3, 7, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129}) {
      check({.type = type, .shape = {261, length}});
    }
  }
}

TEST_P(Softmax, MediumRows) {
  for (const Type type : kFloatTypes) {
    for (const int length : {255, 256, 257, 511, 512, 1000, 1023, 1024, 1025, 1733, 2048, 2049,
                             4095, 4096, 4097, 8192}) {
      check({.type = type, .shape = {9, length}});
    }
  }
}

TEST_P(Softmax, LongRows) {
  for (const Type type : {Type::bf16, Type::f32}) {
    for (const int length :
         {8193, 16384, 16385, 32767, 32768, 50257, 65536, 65537, 131072, 151937, 262144, 300000}) {
      check({.type = type, .shape = {3, length}});
    }
  }
  check({.type = Type::f16, .shape = {9, 50257}});
  check({.type = Type::f16, .shape = {1, 299999}});
  check({.type = Type::f64, .shape = {2, 100003}});
}

TEST_P(Softmax, MoreRowsThanRunAtOnceHuge) {
  check({.type = Type::f16, .shape = {4099, 512}});
  check({.type = Type::bf16, .shape = {601, 4097}});
  check({.type = Type::f32, .shape = {70, 50257}});
  if (on_gpu()) check({.type = Type::bf16, .shape = {100003, 37}});
}

TEST_P(Softmax, OrdinaryInputsTakeAFastKernel) {
  for (const Type type : {Type::f16, Type::bf16, Type::f32}) {
    for (const int length : {128, 1024, 50257}) {
      check({.type = type, .shape = {2, 3, length}, .fast = true});
    }
  }
}

TEST_P(Softmax, EveryAxis) {
  for (const Type type : kFloatTypes) {
    for (int axis = -4; axis < 4; ++axis) {
      check({.type = type, .shape = {3, 37, 1, 20}, .axis = axis});
    }
  }
  check({.shape = {3000, 33}, .axis = 0});
  check({.shape = {3000, 33}, .axis = 0, .x_layout = kTransposed, .out_layout = kTransposed});
  check({.shape = {77}});
}

TEST_P(Softmax, OtherAxesAtEveryLength) {
  // Neighbours that fill whole vectors, and that do not.
  for (const Shape& shape : {Shape{3, 13, 264}, Shape{2, 200, 136}, Shape{1, 1733, 67},
                             Shape{1, 9001, 24}, Shape{1, 40001, 3}}) {
    check({.type = Type::bf16, .shape = shape, .axis = 1, .fast = true});
    check({.shape = shape,
           .axis = 1,
           .scale = 0.5,
           .bias = Operand{{shape[1], 1}},
           .mask = Operand{shape},
           .log = true,
           .in_place = true});
  }
}

TEST_P(Softmax, OddRowsStartAtEveryPlaceInAVector) {
  for (const int length : {9, 197, 3001, 20001}) {
    const Shape shape{9, length};
    check({.type = Type::f16,
           .shape = shape,
           .scale = 0.5,
           .bias = Operand{{length}},
           .mask = Operand{shape},
           .fast = true});
    check({.type = Type::bf16, .shape = shape, .log = true, .x_layout = {.padding = 2}});
  }
}

TEST_P(Softmax, RowsTooLongForAClusterHuge) {
  check({.type = Type::bf16, .shape = {1, 1200001}, .in_place = true});
  check({.shape = {1, 600000}, .mask = Operand{{600000}}, .log = true});
}

TEST_P(Softmax, SharedRowsGiveTheSameBitsEachTime) {
  const SoftmaxSpec spec{.shape = {2, 70001}};
  expect_same_bits_in_any_workspace(prepare(device(), spec));
  expect_same_bits_in_any_workspace(prepare(device(), SoftmaxBackwardSpec{spec}));
}

TEST_P(Softmax, ScaleAndLog) {
  for (const Type type : kFloatTypes) {
    for (const int length : kSoftmaxLengths) {
      check({.type = type, .shape = {3, length}, .log = true});
      check({.type = type, .shape = {3, length}, .scale = -0.7});
    }
    check({.type = type, .shape = {5, 99}, .scale = 0});
    check({.type = type, .shape = {5, 99}, .scale = 40});
    check({.type = type, .shape = {5, 99}, .scale = 40, .log = true});
  }
}

TEST_P(Softmax, BiasAndMaskBroadcast) {
  for (const Type type : {Type::f16, Type::f32, Type::f64}) {
    for (const Shape& shape :
         {Shape{2, 5, 72}, Shape{72}, Shape{5, 1}, Shape{2, 1, 72}, Shape{5, 72}, Shape{}}) {
      check({.type = type, .shape = {2, 5, 72}, .bias = Operand{shape}});
      check({.type = type, .shape = {2, 5, 72}, .mask = Operand{shape}});
      check({.type = type,
             .shape = {2, 5, 72},
             .axis = 1,
             .scale = 0.5,
             .bias = Operand{shape, Type::f32},
             .mask = Operand{shape, Type::u8},
             .log = true});
    }
  }
}

TEST_P(Softmax, BiasAndMaskAtEveryLength) {
  for (const int length : kSoftmaxLengths) {
    for (const Type bias_type : {Type::bf16, Type::f32}) {
      check({.type = Type::bf16,
             .shape = {3, length},
             .bias = Operand{{length}, bias_type},
             .mask = Operand{{3, length}}});
    }
  }
}

TEST_P(Softmax, AnyLayoutOfEachTensor) {
  const Shape shape{3, 5, 136};
  for (const Type type : {Type::f16, Type::f32}) {
    for (const Layout& layout : kInputLayouts) {
      check({.type = type, .shape = shape, .x_layout = layout});
      check({.type = type, .shape = {4, 1, 24}, .x_layout = layout});
      check({.type = type, .shape = shape, .bias = Operand{.shape = shape, .layout = layout}});
      check({.type = type, .shape = shape, .mask = Operand{.shape = shape, .layout = layout}});
    }
    for (const Layout& layout : kOutputLayouts) {
      check({.type = type, .shape = shape, .out_layout = layout});
      check({.type = type, .shape = shape, .out_layout = layout, .in_place = true});
    }
  }
}

TEST_P(Softmax, RowsThatStartAnywhereInAVector) {
  for (const int length : {5, 64, 1024, 4096, 65536}) {
    for (const int offset : {1, 7, 8}) {
      const Layout layout{.offset = offset};
      check({.type = Type::f16, .shape = {2, length}, .x_layout = layout, .out_layout = layout});
      check({.type = Type::f32, .shape = {2, length}, .x_layout = layout});
    }
  }
}

// Streaming stores start at a cache line, and odd rows put that at every place.
TEST_P(Softmax, ResultsStartAtEveryPlaceInALine) {
  for (const Type type : kFloatTypes) {
    for (const int length : {257, 319}) {
      check({.type = type, .shape = {33, length}, .log = length == 319});
    }
    check({.type = type, .shape = {3, 300}, .out_layout = {.misalignment = 1}});
  }
}

TEST_P(Softmax, InPlaceAtEveryLength) {
  for (const int length : kSoftmaxLengths) {
    check({.type = Type::bf16, .shape = {4, length}, .in_place = true});
    check({.shape = {4, length}, .log = true, .in_place = true});
  }
}

TEST_P(Softmax, EmptyExtents) {
  check({.shape = {0, 8}});
  check({.shape = {8, 0}});
  check({.shape = {2, 0, 3}, .axis = 0, .mask = Operand{{3}}});
}

TEST_P(Softmax, RowsWithNothingKept) {
  const auto edit = [](const SoftmaxTensors& tensors) {
    tensors.x.slice(0, 1, 1).fill(-kInfinity);
    if (tensors.mask) tensors.mask.slice(0, 2, 1).fill(0);
    if (tensors.bias) tensors.bias.slice(0, 0, 1).fill(-kInfinity);
  };
  for (const bool log : {false, true}) {
    for (const int length : kSoftmaxLengths) {
      const Shape shape{4, length};
      check({.type = Type::f16, .shape = shape, .log = log, .edit = edit});
      check({.shape = shape,
             .bias = Operand{shape},
             .mask = Operand{shape},
             .log = log,
             .edit = edit});
    }
  }
}

TEST_P(Softmax, OneFiniteValueAmongMinusInfinities) {
  const Shape positions{50000, 0, 1, 4095, 32768, 99999};
  const auto edit = [&](const SoftmaxTensors& tensors) {
    tensors.x.fill(-kInfinity);
    for (std::int64_t row = 0; row < std::ssize(positions); ++row) {
      tensors.x.set({row, positions[row]}, 10);
    }
  };
  check({.shape = {std::ssize(positions), 100000}, .edit = edit});
}

TEST_P(Softmax, NanReachesItsRowAlone) {
  for (const int length : kSoftmaxLengths) {
    const auto edit = [length](const SoftmaxTensors& tensors) {
      tensors.x.set({1, length - 1}, kNan);
      tensors.x.slice(0, 3, 1).fill(-kInfinity);
      tensors.x.set({3, length / 2}, kNan);
    };
    check({.type = Type::bf16, .shape = {5, length}, .edit = edit});
    check({.shape = {5, length}, .log = true, .edit = edit});
  }
}

TEST_P(Softmax, MaskedNanIsNeverUsed) {
  const auto edit = [](const SoftmaxTensors& tensors) {
    tensors.x.slice(1, 7, 2).fill(kNan);
    tensors.mask.slice(0, 7, 2).fill(0);
  };
  check({.shape = {3, 100}, .mask = Operand{{100}}, .edit = edit});
}

TEST_P(Softmax, ValuesFarFromZero) {
  for (const double centre : {-20000.0, 20000.0}) {
    const auto edit = [centre](const SoftmaxTensors& tensors) {
      tensors.x.fill([&](std::int64_t i) { return centre + Random(i).with_outliers(); });
    };
    for (const Type type : kFloatTypes) {
      check({.type = type, .shape = {3, 1733}, .edit = edit});
    }
  }
}

}  // namespace
}  // namespace kops_test
