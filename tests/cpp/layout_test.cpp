// Making, describing, sharing and refusing layouts.
#include <latch>
#include <thread>

#include "calls/attention.hpp"
#include "calls/sparse_matmul.hpp"
#include "support/gpu.hpp"
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

/// block_size, shared, heads, rows, columns and blocks.
Shape describe(const LayoutHandle& layout) {
  kops_layout_info info = KOPS_LAYOUT_INFO_INIT;
  EXPECT_EQ(kops_layout_describe(layout.get(), &info), KOPS_OK) << kops_last_error();
  return {info.block_size, info.shared, info.heads, info.rows, info.columns, info.blocks};
}

/// A grid of any integer type. The array's type only has to be as wide.
Array make_grid(const Pattern& pattern, DLDataType type, const Layout& layout = {}) {
  const Type carrier = type.bits == 8    ? Type::u8
                       : type.bits == 16 ? Type::f16
                       : type.bits == 32 ? Type::i32
                                         : Type::i64;
  // The least f16 has the bits of the integer 1.
  const double one = carrier == Type::f16 ? 0x1p-24 : 1;
  Array grid = Array::input(Device::cpu, carrier, pattern.shape, layout);
  grid.fill([&](std::int64_t i) { return pattern.cells[i] * one; });
  grid.buffer().upload();
  grid.tensor()->dtype = type;
  return grid;
}

class Layouts : public DeviceTest {
 protected:
  static AttentionSpec attention_over(const Pattern& pattern, std::uint64_t seed = 0) {
    return {.queries = batched(1, pattern.rows() * pattern.block_size),
            .keys = batched(1, pattern.columns() * pattern.block_size),
            .heads = pattern.heads_or(2),
            .head_size = 8,
            .pattern = pattern,
            .seed = seed};
  }

  /// A call that is right only if `layout` has the blocks of the spec's pattern.
  static Call using_layout(Device device, const AttentionSpec& spec, const LayoutHandle& layout) {
    AttentionTensors tensors = make_tensors(device, spec);
    tensors.layout = layout;
    return prepare(device, spec, tensors);
  }

  static void expect_read_as(const Array& grid, const Pattern& pattern) {
    SCOPED_TRACE(text(grid.description(), " as code ", int{grid.tensor()->dtype.code}));
    const LayoutHandle layout = create_layout(grid.tensor(), pattern.block_size);
    EXPECT_EQ(describe(layout).back(), pattern.ones());
    run_most_general(using_layout(device(), attention_over(pattern), layout));
  }
};
KOPS_RUN_ON_EACH_DEVICE(Layouts);

TEST_P(Layouts, GridsOfEveryType) {
  const Pattern pattern = random_pattern(16, {2, 3, 5});
  expect_read_as(make_grid(pattern, dlpack_type(Type::boolean)), pattern);
  for (const std::uint8_t code : {kDLInt, kDLUInt}) {
    for (const std::uint8_t bits : {8, 16, 32, 64}) {
      expect_read_as(make_grid(pattern, {code, bits, 1}), pattern);
    }
  }
}

TEST_P(Layouts, GridsOfAnyStrides) {
  for (const Pattern& pattern : {random_pattern(16, {2, 3, 4}), random_pattern(16, {1, 70}, 0.2)}) {
    for (const Layout& layout : kOutputLayouts) {
      expect_read_as(make_grid(pattern, dlpack_type(Type::u8), layout), pattern);
      expect_read_as(make_grid(pattern, dlpack_type(Type::i64), layout), pattern);
    }
  }
}

TEST_P(Layouts, GridsThatRepeatAlongAnAxis) {
  for (const Shape& shape : {Shape{1, 3, 4}, Shape{2, 1, 4}, Shape{2, 3, 1}}) {
    const Array grid =
        make_grid(random_pattern(16, shape), dlpack_type(Type::i32)).broadcast_to({2, 3, 4});
    const std::vector<double> cells = grid.values();
    expect_read_as(grid, {16, grid.shape(), {cells.begin(), cells.end()}});
  }
}

TEST_P(Layouts, HeadsThatAreAllAlikeStillCountSingly) {
  const Pattern pattern =
      pattern_where(32, {3, 2, 3}, [](auto, auto row, auto column) { return row != column; });
  EXPECT_EQ(describe(create_layout(pattern)), (Shape{32, 0, 3, 2, 3, 12}));
  check(attention_over(pattern));
  for (const Product product : kProducts) {
    check(SparseMatmulSpec{.product = product, .pattern = pattern, .batch = 2});
  }
}

TEST_P(Layouts, PreparingIsOptionalAndMayBeRepeated) {
  const Pattern pattern = random_pattern(16, {2, 5, 4});
  const LayoutHandle layout = create_layout(pattern);
  const DLDevice place{on_gpu() ? kDLCUDA : kDLCPU, 0};
  for (int round = 0; round < 2; ++round) {
    ASSERT_EQ(kops_layout_prepare(layout.get(), &place), KOPS_OK) << kops_last_error();
    check_every_candidate(using_layout(device(), attention_over(pattern), layout));
    check_every_candidate(using_layout(Device::cpu, attention_over(pattern), layout));
  }
}

TEST_P(Layouts, ThreadsMeetOnTheFirstUseOfOne) {
  constexpr int kThreads = 4;
  const Pattern pattern = random_pattern(16, {2, 9, 7});
  const LayoutHandle layout = create_layout(pattern);
  std::latch start(kThreads);
  std::array<std::jthread, kThreads> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads[i] = std::jthread([&start, stream = on_gpu() ? gpu::make_stream() : nullptr,
                               call = using_layout(device(), attention_over(pattern, i), layout)] {
      kops_exec exec = make_exec(KOPS_TUNE_OFF);
      exec.stream = stream.get();
      start.arrive_and_wait();
      EXPECT_NO_THROW(expect_right(call, exec));
    });
  }
}

// They are likely to get one address, and have the same shape and number of blocks.
TEST_P(Layouts, ANewOneInheritsNothingFromADestroyedOne) {
  for (int long_row = 0; long_row < 4; ++long_row) {
    const Pattern pattern = pattern_where(16, {4, 9}, [=](auto, auto row, auto column) {
      return row == long_row || column == long_row;
    });
    expect_right(prepare(device(), attention_over(pattern)), make_exec(KOPS_TUNE_DEFAULT));
  }
}

TEST(LayoutInfo, DescribesTheGrid) {
  for (const std::int64_t size : kBlockSizes) {
    const Pattern shared = random_pattern(size, {5, 70});
    EXPECT_EQ(describe(create_layout(shared)), (Shape{size, 1, 1, 5, 70, shared.ones()}));
    const Pattern per_head = random_pattern(size, {8, 64, 64});
    EXPECT_EQ(describe(create_layout(per_head)), (Shape{size, 0, 8, 64, 64, per_head.ones()}));
  }
  EXPECT_EQ(describe(create_layout(full_pattern(16, {1, 2, 3}))), (Shape{16, 0, 1, 2, 3, 6}));
}

TEST(LayoutInfo, DescribesEmptyGrids) {
  for (const Shape& shape : {Shape{2, 3, 4}, Shape{0, 3, 4}, Shape{2, 0, 4}, Shape{2, 3, 0}}) {
    EXPECT_EQ(describe(create_layout(empty_pattern(16, shape))),
              (Shape{16, 0, shape[0], shape[1], shape[2], 0}));
  }
  const Array without_data = Array::input(Device::cpu, Type::i64, {0, 0});
  EXPECT_EQ(describe(create_layout(without_data.tensor(), 64)), (Shape{64, 1, 1, 0, 0, 0}));
}

class BadLayouts : public RefusalTest {
 protected:
  /// A failure must leave the result alone.
  static kops_status create(const DLTensor* grid, std::int64_t block_size = 16) {
    const LayoutHandle earlier = create_layout(full_pattern(16, {1, 1}));
    kops_layout* layout = earlier.get();
    const kops_status status = kops_layout_create(grid, block_size, &layout);
    EXPECT_EQ(layout == earlier.get(), status != KOPS_OK);
    if (layout != earlier.get()) kops_layout_destroy(layout);
    return status;
  }

  /// One cell, repeated.
  DLTensor* uniform(const Shape& shape, double value = 1) {
    const Array cell = Array::input(Device::cpu, Type::u8, {});
    cell.fill(value);
    return keep(cell.broadcast_to(shape));
  }

  /// Ones, but for `value` at `index`.
  DLTensor* spoiled(const Shape& shape, Type type, const Shape& index, double value) {
    const Array grid = Array::input(Device::cpu, type, shape, kTransposed);
    grid.fill(1);
    grid.set(index, value);
    return keep(grid);
  }

  static std::string about(const char* argument) { return text("kops_layout_create: ", argument); }
};
KOPS_RUN_ON(BadLayouts, Device::cpu);

TEST_P(BadLayouts, BlockSizes) {
  for (const std::int64_t size : Shape{0, -16, 8, 24, 256, (std::int64_t{1} << 32) + 16}) {
    expect_invalid(create(uniform({2, 2}), size), about("block_size"),
                   {"16, 32, 64 or 128", text("got ", size).c_str()});
  }
}

TEST_P(BadLayouts, ValuesOtherThanZeroAndOne) {
  using enum Type;
  expect_invalid(create(spoiled({3, 4}, u8, {1, 2}, 2)), about("grid[1, 2]"), {"0 or 1", "got 2"});
  expect_invalid(create(spoiled({3, 4}, u8, {0, 0}, 255)), about("grid[0, 0]"), {"got 255"});
  expect_invalid(create(spoiled({3, 90}, u8, {2, 71}, 128)), about("grid[2, 71]"), {"got 128"});
  expect_invalid(create(spoiled({3, 4}, i8, {2, 3}, -1)), about("grid[2, 3]"), {"got -1"});
  expect_invalid(create(spoiled({2, 3, 70}, i32, {1, 2, 66}, 256)), about("grid[1, 2, 66]"),
                 {"got 256"});
  expect_invalid(create(spoiled({2, 3, 4}, i64, {0, 1, 3}, -0x1p40)), about("grid[0, 1, 3]"),
                 {"got -1099511627776"});
}

TEST_P(BadLayouts, TypesShapesAndDevices) {
  expect_invalid(create(tensor({2, 2})), about("grid"), {"integer", "code 2", "32 bits"});
  expect_invalid(create(uniform({4})), about("grid"), {"[rows, columns]", "got [4]"});
  expect_invalid(create(uniform({1, 2, 3, 4})), about("grid"), {"got [1, 2, 3, 4]"});

  DLTensor* grid = uniform({2, 2});
  grid->dtype = {kDLInt, 4, 1};
  expect_invalid(create(grid), about("grid"), {"4 bits"});
  grid->dtype = {kDLInt, 8, 4};
  expect_invalid(create(grid), about("grid"), {"4 lanes"});

  grid = uniform({2, 2});
  grid->device = {kDLCUDA, 0};
  expect_invalid(create(grid), about("grid"), {"CPU", "device type 2"});
  grid->device = {kDLCUDAHost, 0};
  EXPECT_EQ(create(grid), KOPS_OK) << kops_last_error();
  grid->shape[1] = -2;
  expect_invalid(create(grid), about("grid.shape"), {"[2, -2]"});
}

TEST_P(BadLayouts, NullPointers) {
  expect_invalid(create(nullptr), about("grid"), {"NULL"});
  DLTensor* grid = uniform({2, 3});
  expect_invalid(kops_layout_create(grid, 16, nullptr), about("layout"), {"NULL"});
  const LayoutHandle layout = create_layout(grid, 16);
  grid->data = nullptr;
  expect_invalid(create(grid), about("grid.data"), {"[2, 3]", "NULL"});

  kops_layout_info info = KOPS_LAYOUT_INFO_INIT;
  const DLDevice cpu{kDLCPU, 0};
  expect_invalid(kops_layout_describe(nullptr, &info), "kops_layout_describe: layout", {"NULL"});
  expect_invalid(kops_layout_describe(layout.get(), nullptr), "kops_layout_describe: info",
                 {"NULL"});
  expect_invalid(kops_layout_prepare(nullptr, &cpu), "kops_layout_prepare: layout", {"NULL"});
  expect_invalid(kops_layout_prepare(layout.get(), nullptr), "kops_layout_prepare: device",
                 {"NULL"});

  const std::string message = kops_last_error();
  kops_layout_destroy(nullptr);
  EXPECT_EQ(kops_last_error(), message);
}

TEST_P(BadLayouts, PreparingForADeviceThatIsNotThere) {
  const LayoutHandle layout = create_layout(uniform({2, 2}), 16);
  const DLDevice unknown{kDLVulkan, 0};
  expect_unsupported(kops_layout_prepare(layout.get(), &unknown), "kops_layout_prepare: device",
                     {"CPU or CUDA", "7"});
  const DLDevice missing{kDLCUDA, 4096};
  const kops_status status = kops_layout_prepare(layout.get(), &missing);
  EXPECT_NE(status, KOPS_OK);
  EXPECT_NE(status, KOPS_ERR_INTERNAL);
  EXPECT_TRUE(std::string(kops_last_error()).starts_with("kops_layout_prepare: "))
      << kops_last_error();
}

TEST_P(BadLayouts, GridsBeyondTheLimits) {
  expect_unsupported(create(uniform({1048577, 1})), about("grid"), {"2^20", "[1048577, 1]"});
  expect_unsupported(create(uniform({0, 1048577})), about("grid"), {"2^20", "[0, 1048577]"});
  expect_unsupported(create(uniform({17, 1, 1048576})), about("grid"),
                     {"2^24", "[17, 1, 1048576]"});
  expect_unsupported(create(uniform({16777217, 0, 0})), about("grid"),
                     {"2^24", "[16777217, 0, 0]"});
  expect_unsupported(create(uniform({65536, 65537}, 0)), about("grid"), {"2^32", "[65536, 65537]"});
  expect_unsupported(create(uniform({0, 1048576, 1048576})), about("grid"), {"2^32"});
}

TEST_P(BadLayouts, TheLongestSideIsAccepted) {
  EXPECT_EQ(describe(create_layout(uniform({1, 1048576}), 16)).back(), 1048576);
}

}  // namespace
}  // namespace kops_test
