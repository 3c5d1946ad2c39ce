// The promises of kops.h to callers built against other versions of it.
#include <thread>

#include "calls/pattern.hpp"
#include "header_in_c.h"
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

TEST(Header, WorksInC) {
  std::array<float, 3> values{1, 2, 3};
  EXPECT_TRUE(kops_test_initializers_work_in_c());
  EXPECT_EQ(kops_test_dot_in_c(values.data(), values.size()), 14);
  std::array<std::uint8_t, 6> cells{1, 0, 1, 1, 1, 0};
  EXPECT_EQ(kops_test_count_blocks_in_c(cells.data(), 2, 3), 4);
}

TEST(Header, StructsOnlyGrowAtTheEnd) {
  // The last field of each struct in the first release.
  EXPECT_EQ(offsetof(kops_report, declined_count), 64U);
  EXPECT_EQ(offsetof(kops_exec, report), 48U);
  EXPECT_EQ(offsetof(kops_system_info, failures), 24U);
  EXPECT_EQ(offsetof(kops_matmul_opts, tf32), 60U);
  EXPECT_EQ(offsetof(kops_softmax_opts, log), 56U);
  EXPECT_EQ(offsetof(kops_attention_opts, layout), 200U);
  EXPECT_EQ(offsetof(kops_layout_info, blocks), 48U);
  EXPECT_EQ(offsetof(kops_sparse_matmul_opts, tf32), 12U);
  EXPECT_EQ(offsetof(kops_sparse_softmax_opts, nan_if_hidden), 72U);
}

TEST(Header, HasTheVersionOfTheLibrary) {
  EXPECT_EQ(kops_version(),
            text(KOPS_VERSION_MAJOR, ".", KOPS_VERSION_MINOR, ".", KOPS_VERSION_PATCH));
}

TEST(System, RefusesBadArguments) {
  kops_system_info info = KOPS_SYSTEM_INFO_INIT, unsized{};
  EXPECT_EQ(kops_system_describe(2, &info), KOPS_ERR_INVALID);
  EXPECT_EQ(info.text, nullptr);
  EXPECT_EQ(kops_system_describe(0, &unsized), KOPS_ERR_INVALID);
  EXPECT_EQ(kops_system_describe(0, nullptr), KOPS_ERR_INVALID);
  EXPECT_EQ(kops_cache_dir(nullptr), KOPS_ERR_INVALID);
}

TEST(LastError, BelongsToItsThreadAndOutlivesSuccess) {
  ASSERT_EQ(kops_add(nullptr, nullptr, nullptr, nullptr), KOPS_ERR_INVALID);
  const std::string message = kops_last_error();
  std::thread([] {
    EXPECT_STREQ(kops_last_error(), "");
    EXPECT_EQ(kops_softmax(nullptr, nullptr, nullptr, nullptr), KOPS_ERR_INVALID);
  }).join();
  float one = 1;
  EXPECT_EQ(kops_test_dot_in_c(&one, 1), 1);
  EXPECT_EQ(kops_last_error(), message);
}

/// A struct as a later header might have it.
template <class Struct>
struct Grown {
  Struct known{.struct_size = sizeof(Grown)};
  std::int64_t new_field = 0;
};

class StructSizes : public RefusalTest {
 protected:
  /// `call` takes a `const Struct*`, and is sound but for that.
  template <class Struct, class Function>
  void check_sizes(const std::string& subject, const Function& call) {
    const std::string expected = text("expected ", sizeof(Struct));
    for (const std::size_t size : {std::size_t{0}, sizeof(std::size_t), SIZE_MAX}) {
      const Struct given{.struct_size = size};
      expect_invalid(call(&given), subject, {expected.c_str(), text("got ", size).c_str()});
    }
    Grown<Struct> grown{.new_field = 1};
    expect_unsupported(call(&grown.known), subject,
                       {text(sizeof(Struct)).c_str(), text(sizeof(grown)).c_str()});
    grown.new_field = 0;
    EXPECT_EQ(call(&grown.known), KOPS_OK) << kops_last_error();
  }

  DLTensor* square() { return tensor({1, 4, 4, 4}); }
  DLTensor* block() { return tensor({16, 16}); }
  static LayoutHandle one_block() { return create_layout(full_pattern(16, {1, 1})); }
};
KOPS_RUN_ON(StructSizes, Device::cpu);

TEST_P(StructSizes, OfExec) {
  check_sizes<kops_exec>("kops_add: exec.struct_size", [&](const kops_exec* exec) {
    return kops_add(square(), square(), square(), exec);
  });
}

TEST_P(StructSizes, OfMatmulOptions) {
  check_sizes<kops_matmul_opts>("kops_matmul: opts.struct_size", [&](const auto* opts) {
    return kops_matmul(square(), square(), square(), opts, nullptr);
  });
}

TEST_P(StructSizes, OfSoftmaxOptions) {
  check_sizes<kops_softmax_opts>("kops_softmax: opts.struct_size", [&](const auto* opts) {
    return kops_softmax(square(), square(), opts, nullptr);
  });
}

TEST_P(StructSizes, OfAttentionOptions) {
  check_sizes<kops_attention_opts>("kops_attention: opts.struct_size", [&](const auto* opts) {
    return kops_attention(square(), square(), square(), square(), nullptr, opts, nullptr);
  });
}

TEST_P(StructSizes, OfSparseMatmulOptions) {
  check_sizes<kops_sparse_matmul_opts>("kops_sparse_dds: opts.struct_size", [&](const auto* opts) {
    return kops_sparse_dds(block(), block(), one_block().get(), block(), opts, nullptr);
  });
}

TEST_P(StructSizes, OfSparseSoftmaxOptions) {
  using Options = kops_sparse_softmax_opts;
  check_sizes<Options>("kops_sparse_softmax: opts.struct_size", [&](const Options* opts) {
    return kops_sparse_softmax(block(), one_block().get(), block(), opts, nullptr);
  });
}

TEST_P(StructSizes, OfSoftmaxBackwardOptions) {
  using Options = kops_softmax_opts;
  check_sizes<Options>("kops_softmax_backward: opts.struct_size", [&](const Options* opts) {
    return kops_softmax_backward(square(), square(), square(), opts, nullptr);
  });
}

TEST_P(StructSizes, OfSparseSoftmaxBackwardOptions) {
  using Options = kops_sparse_softmax_opts;
  check_sizes<Options>("kops_sparse_softmax_backward: opts.struct_size", [&](const Options* opts) {
    return kops_sparse_softmax_backward(block(), block(), one_block().get(), block(), opts,
                                        nullptr);
  });
}

TEST_P(StructSizes, LayoutInfoIsWrittenOnlyUpToItsSize) {
  constexpr std::int64_t kNeighbour = 0x1234567;
  Grown<kops_layout_info> memory{.known = {}, .new_field = kNeighbour};
  expect_invalid(kops_layout_describe(one_block().get(), &memory.known),
                 "kops_layout_describe: info.struct_size", {"got 0"});
  EXPECT_EQ(memory.known.blocks, 0);

  for (const std::size_t size : {sizeof(kops_layout_info), sizeof(memory)}) {
    memory.known = {.struct_size = size};
    ASSERT_EQ(kops_layout_describe(one_block().get(), &memory.known), KOPS_OK);
    EXPECT_EQ(memory.known.struct_size, size);
    EXPECT_EQ(memory.known.blocks, 1);
    EXPECT_EQ(memory.new_field, kNeighbour);
  }
}

TEST_P(StructSizes, AReportWithoutASizeIsRefused) {
  kops_report report{};
  kops_exec exec = KOPS_EXEC_INIT;
  exec.report = &report;
  expect_invalid(kops_add(square(), square(), square(), &exec), "kops_add: exec.report.struct_size",
                 {"got 0"});
  EXPECT_EQ(report.kernel, nullptr);
}

TEST_P(StructSizes, AReportIsWrittenOnlyUpToItsSize) {
  constexpr std::int64_t kNeighbour = 0x1234567;
  Grown<kops_report> memory{.known = KOPS_REPORT_INIT, .new_field = kNeighbour};
  kops_exec exec = KOPS_EXEC_INIT;
  exec.report = &memory.known;
  ASSERT_EQ(kops_add(square(), square(), square(), &exec), KOPS_OK) << kops_last_error();
  EXPECT_EQ(memory.known.struct_size, sizeof(kops_report));
  EXPECT_STRNE(memory.known.kernel, "");
  EXPECT_EQ(memory.new_field, kNeighbour);

  memory = {};
  ASSERT_EQ(kops_add(square(), square(), square(), &exec), KOPS_OK) << kops_last_error();
  EXPECT_EQ(memory.known.struct_size, sizeof(memory));
  EXPECT_GT(memory.known.candidate_count, 0U);
  EXPECT_EQ(memory.new_field, 0);
}

}  // namespace
}  // namespace kops_test
