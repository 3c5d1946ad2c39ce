#include "calls/softmax.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

using Spec = SoftmaxBackwardSpec;

class SoftmaxBackward : public OperationTest<Spec> {
 protected:
  static void check_gradient_of(const SoftmaxSpec& forward) { check({forward}); }
};
KOPS_RUN_ON_EACH_DEVICE(SoftmaxBackward);

TEST_P(SoftmaxBackward, ShortAndMediumRows) {
  for (const Type type : kFloatTypes) {
    for (const int length : {1, 2, 7, 8, 9, 31, 32, 33, 127, 128, 129, 197}) {
      check_gradient_of({.type = type, .shape = {67, length}});
    }
    for (const int length : {256, 257, 1023, 1024, 1025, 2048, 3001, 4096, 4097, 8192}) {
      check_gradient_of({.type = type, .shape = {5, length}});
    }
  }
}

TEST_P(SoftmaxBackward, LongRows) {
  for (const int length : {8193, 16384, 32768, 50257, 65537, 131072, 151937, 262144, 300000}) {
    check_gradient_of({.type = Type::bf16, .shape = {2, length}});
  }
  check_gradient_of({.type = Type::f32, .shape = {3, 50257}});
  check_gradient_of({.type = Type::f32, .shape = {1, 262144}, .log = true});
  check_gradient_of({.type = Type::f64, .shape = {1, 140003}});
}

TEST_P(SoftmaxBackward, MoreRowsThanRunAtOnceHuge) {
  const int scale = on_gpu() ? 10 : 1;
  check_gradient_of({.type = Type::f16, .shape = {901 * scale, 256}});
  check_gradient_of({.type = Type::bf16, .shape = {61 * scale, 4097}});
}

TEST_P(SoftmaxBackward, OrdinaryInputsTakeAFastKernel) {
  for (const Type type : {Type::f16, Type::bf16, Type::f32}) {
    for (const int length : {128, 197, 4096, 50257}) {
      check_gradient_of({.type = type, .shape = {2, length}, .fast = true});
    }
  }
}

TEST_P(SoftmaxBackward, EveryAxis) {
  for (const bool log : {false, true}) {
    for (int axis = -4; axis < 4; ++axis) {
      check_gradient_of({.type = Type::bf16, .shape = {3, 37, 1, 20}, .axis = axis, .log = log});
    }
    check_gradient_of({.shape = {3000, 33}, .axis = 0, .log = log});
    check_gradient_of({.type = Type::f16,
                       .shape = {2, 300, 64},
                       .axis = 1,
                       .mask = Operand{{300, 1}},
                       .log = log});
  }
}

TEST_P(SoftmaxBackward, ScaleLogAndMaskAtEveryLength) {
  for (const int length : kSoftmaxLengths) {
    const Shape shape{2, length};
    for (const bool log : {false, true}) {
      check_gradient_of({.type = Type::f16, .shape = shape, .scale = -0.7, .log = log});
      check_gradient_of(
          {.type = Type::bf16, .shape = shape, .mask = Operand{{length}}, .log = log});
      check_gradient_of({.shape = shape,
                         .scale = 0.5,
                         .bias = Operand{shape},
                         .mask = Operand{shape, Type::u8},
                         .log = log});
    }
  }
}

TEST_P(SoftmaxBackward, AnyLayoutOfEachTensor) {
  for (const Type type : {Type::f16, Type::f32}) {
    const Shape shape{3, 5, 136};
    const SoftmaxSpec forward{.type = type, .shape = shape};
    for (const Layout& layout : kInputLayouts) {
      check({.forward = forward, .dout_layout = layout});
      check_gradient_of(
          {.type = type, .shape = shape, .mask = Operand{.shape = shape, .layout = layout}});
    }
    for (const Layout& layout : kOutputLayouts) {
      check_gradient_of({.type = type, .shape = shape, .out_layout = layout});
      check({.forward = forward, .dx_layout = layout});
    }
  }
}

TEST_P(SoftmaxBackward, RowsThatStartAnywhereInAVector) {
  for (const int length : {5, 64, 4096, 40000}) {
    for (const int offset : {1, 7}) {
      const Layout layout{.offset = offset};
      const SoftmaxSpec forward{.type = Type::f16, .shape = {2, length}, .out_layout = layout};
      check({.forward = forward, .dout_layout = layout, .dx_layout = layout});
      check({.forward = forward, .dx_layout = {.offset = 2}});
    }
  }
}

TEST_P(SoftmaxBackward, InPlaceAtEveryLength) {
  for (const int length : kSoftmaxLengths) {
    for (const Spec::InPlace in_place : {Spec::kOverDout, Spec::kOverOut}) {
      check({.forward = {.type = Type::bf16, .shape = {2, length}}, .in_place = in_place});
      check({.forward = {.shape = {2, length}, .log = true}, .in_place = in_place});
    }
  }
  check({.forward = {.shape = {3000, 8}, .axis = 0}, .in_place = Spec::kOverDout});
}

TEST_P(SoftmaxBackward, EmptyExtents) {
  check_gradient_of({.shape = {0, 8}});
  check_gradient_of({.shape = {8, 0}});
}

TEST_P(SoftmaxBackward, HiddenEntriesEnterNoSumAndGetZero) {
  const auto edit = [](const SoftmaxBackwardTensors& tensors) {
    tensors.mask.slice(1, 7, 2).fill(0);
    tensors.dout.slice(1, 7, 2).fill(kNan);
    tensors.out.slice(1, 7, 1).fill(kNan);
    tensors.mask.slice(0, 1, 1).fill(0);
    // Not even a NaN sum reaches them.
    tensors.mask.set({2, 0}, 1);
    tensors.dout.set({2, 0}, kNan);
  };
  for (const int length : kSoftmaxLengths) {
    const Shape shape{3, length};
    for (const bool log : {false, true}) {
      check({.forward = {.type = Type::bf16, .shape = shape, .mask = Operand{shape}, .log = log},
             .edit = edit});
    }
  }
}

TEST_P(SoftmaxBackward, NanReachesItsRowAlone) {
  for (const int length : kSoftmaxLengths) {
    const auto edit = [length](const SoftmaxBackwardTensors& tensors) {
      tensors.dout.set({1, length - 1}, kNan);
    };
    check({.forward = {.type = Type::f16, .shape = {3, length}}, .edit = edit});
    check({.forward = {.shape = {3, length}, .log = true}, .edit = edit});
  }
}

}  // namespace
}  // namespace kops_test
