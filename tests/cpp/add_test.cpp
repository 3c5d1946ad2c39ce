#include "calls/add.hpp"

#include <array>

#include "support/fixture.hpp"

namespace kops_test {
namespace {

class Add : public OperationTest<AddSpec> {};
KOPS_RUN_ON_EACH_DEVICE(Add);

TEST_P(Add, LengthsAroundVectorsAndBlocks) {
  for (const Type type : kFloatTypes) {
    for (const int length : {1, 2, 7, 8, 9, 31, 33, 255, 1024, 4099, 300001}) {
      check({.type = type, .x = {length}});
    }
  }
}

TEST_P(Add, OrdinaryInputsTakeTheFastKernel) {
  for (const Type type : {Type::f16, Type::bf16, Type::f32}) {
    check({.type = type, .x = {4, 96, 512}, .fast = true});
  }
}

TEST_P(Add, Broadcasts) {
  const std::vector<std::pair<Shape, Shape>> pairs{
      {{33, 64}, {64}}, {{33, 65}, {65}}, {{33, 64}, {33, 1}},       {{5, 1, 24}, {7, 1}},
      {{40, 8}, {}},    {{}, {}},         {{2, 1, 3, 1}, {4, 1, 5}}, {{1}, {1000}},
  };
  for (const Type type : kFloatTypes) {
    for (const auto& [first, second] : pairs) {
      check({.type = type, .x = first, .y = second});
      check({.type = type, .x = second, .y = first});
    }
  }
}

TEST_P(Add, AnyLayoutOfEachTensor) {
  for (const Type type : {Type::f16, Type::f64}) {
    for (const Shape& shape : {Shape{3, 17, 40}, Shape{9, 1, 16}}) {
      for (const Layout& layout : kInputLayouts) {
        check({.type = type, .x = shape, .x_layout = layout});
        check({.type = type, .x = shape, .y_layout = layout});
      }
      for (const Layout& layout : kOutputLayouts) {
        check({.type = type, .x = shape, .out_layout = layout});
        check({.type = type,
               .x = shape,
               .x_layout = layout,
               .y_layout = layout,
               .out_layout = layout});
      }
    }
  }
}

TEST_P(Add, EachTensorStartsAnywhereInAVector) {
  for (const Shape& y : {Shape{11, 203}, Shape{203}, Shape{11, 1}}) {
    for (const int offset : {1, 4, 7}) {
      const Layout layout{.offset = offset};
      const AddSpec spec{.type = Type::f16, .x = {11, 203}, .y = y};
      AddSpec alike = spec;
      for (const auto tensor : {&AddSpec::x_layout, &AddSpec::y_layout, &AddSpec::out_layout}) {
        AddSpec alone = spec;
        alone.*tensor = alike.*tensor = layout;
        check(alone);
      }
      check(alike);
    }
  }
}

TEST_P(Add, MoreThanRunsAtOnceHuge) {
  const int rows = on_gpu() ? 4001 : 201;
  check({.type = Type::f16, .x = {rows, 1031}});
  check({.type = Type::bf16, .x = {rows, 1031}, .y = Shape{1031}, .in_place = AddSpec::kOverX});
}

TEST_P(Add, InPlace) {
  for (const auto in_place : {AddSpec::kOverX, AddSpec::kOverY, AddSpec::kOverBoth}) {
    for (const Layout& layout : kOutputLayouts) {
      check({.type = Type::bf16, .x = {3, 21, 43}, .out_layout = layout, .in_place = in_place});
    }
  }
  check({.x = {70, 129}, .y = Shape{129}, .in_place = AddSpec::kOverX});
}

TEST_P(Add, EmptyExtents) {
  check({.x = {0}});
  check({.x = {3, 0, 5}, .y = Shape{5}});
  check({.x = {1, 4}, .y = Shape{0, 1}});
}

TEST_P(Add, TheHighestRank) {
  Shape x(KOPS_MAX_RANK, 1);
  Shape y(KOPS_MAX_RANK, 1);
  for (int axis = 0; axis < KOPS_MAX_RANK; ++axis) {
    (axis % 2 == 0 ? x : y)[axis] = 2;
  }
  check({.x = x, .y = y});
}

TEST_P(Add, InfinitiesNanAndOverflow) {
  const auto edit = [](const Array& x, const Array& y) {
    constexpr std::array kValues{kInfinity, -kInfinity, kNan, 60000.0, 0x1p-24, 1.0, 0.0};
    x.fill([&](std::int64_t i) { return kValues[i % kValues.size()]; });
    y.fill([&](std::int64_t i) { return kValues[i / kValues.size()]; });
  };
  for (const Type type : kFloatTypes) {
    check({.type = type, .x = {49}, .edit = edit});
  }
}

}  // namespace
}  // namespace kops_test
