// Every cache slot that receives no row must keep its bits.
#include "calls/append.hpp"

#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

using enum Type;

class Append : public OperationTest<AppendSpec> {};
KOPS_RUN_ON_EACH_DEVICE(Append);

TEST_P(Append, EveryTypeAndHeadSize) {
  for (const Type type : kFloatTypes) {
    for (const auto& [head_size, value_size] : {std::pair{128, 128}, {7, 7}, {192, 20}, {8, 0}}) {
      check({.type = type,
             .rows = batched(3, 2),
             .cache_lens = {0, 17, 5},
             .head_size = head_size,
             .value_size = value_size});
    }
  }
}

TEST_P(Append, EveryFormOfRowsAndCache) {
  const Shape lens{1, 0, 70, 16};
  for (const Sequences& rows : {batched(4, 1), right_padded(70, lens), left_padded(70, lens),
                                packed(lens, 2), scattered(lens)}) {
    AppendSpec spec{.rows = rows, .cache_lens = {255, 3, 15, 0}};
    check(spec);
    for (const int page_size : {1, 5, 16, 256}) {
      spec.page_size = page_size;
      check(spec);
    }
  }
}

TEST_P(Append, ManySequences) {
  check({.rows = packed(ragged_lengths(150, 9)),
         .cache_lens = ragged_lengths(150, 40, 1),
         .page_size = 16});
}

TEST_P(Append, AnyLayout) {
  for (const Layout& layout : kOutputLayouts) {
    for (const auto tensor :
         {&AppendSpec::rows_layout, &AppendSpec::cache_layout, &AppendSpec::index_layout}) {
      AppendSpec spec{.rows = padded(9, {2, 0}, {7, 3}), .cache_lens = {3, 9}, .page_size = 4};
      spec.*tensor = layout;
      spec.index_type = layout.padding == 0 ? i64 : i32;
      check(spec);
    }
  }
}

TEST_P(Append, NothingToAppend) {
  check({.rows = batched(0, 1), .cache_lens = {}});
  check({.rows = batched(2, 0), .cache_lens = {3, 1}});
  check({.rows = packed({0, 0}, 3), .cache_lens = {3, 1}});
}

class BadAppend : public RefusalTest {
 protected:
  /// What is left null is filled in soundly: 2 sequences, with 3 new rows and room for 8.
  struct Tensors {
    DLTensor *k = nullptr, *v = nullptr, *lens = nullptr, *k_cache = nullptr, *v_cache = nullptr;
  };

  kops_status append(const Tensors& given, kops_append_kv_opts opts = {}) {
    opts.struct_size = sizeof(opts);
    const auto rows = [&](DLTensor* own, std::int64_t count) {
      return own != nullptr ? own : tensor({2, count, 4, 16}, f16);
    };
    // The CPU checks indices unasked.
    const kops_exec exec = make_exec(KOPS_TUNE_OFF, nullptr, on_gpu() ? KOPS_CHECK_INDICES : 0);
    return kops_append_kv(rows(given.k, 3), rows(given.v, 3),
                          given.lens != nullptr ? given.lens : indices({0, 5}),
                          rows(given.k_cache, 8), rows(given.v_cache, 8), &opts, &exec);
  }
};
KOPS_RUN_ON_EACH_DEVICE(BadAppend);

TEST_P(BadAppend, ShapesAndTypes) {
  expect_invalid(append({.v = tensor({2, 2, 4, 16}, f16)}), "kops_append_kv: v",
                 {"[2, 3, 4, 16]", "[2, 2, 4, 16]"});
  expect_invalid(append({.k_cache = tensor({2, 8, 2, 16}, f16)}), "kops_append_kv: k_cache",
                 {"[2, 8, 4, 16]", "[2, 8, 2, 16]"});
  expect_invalid(append({.v_cache = tensor({2, 9, 4, 16}, f16)}), "kops_append_kv: v_cache",
                 {"[2, 8, 4, 16]", "[2, 9, 4, 16]"});
  expect_invalid(append({.k_cache = tensor({2, 8, 4, 16}, bf16)}), "kops_append_kv: k_cache",
                 {"type f16", "bf16"});
  expect_invalid(append({.lens = indices({0})}), "kops_append_kv: cache_lens", {"[2]", "[1]"});
  expect_invalid(append({.lens = tensor({2})}), "kops_append_kv: cache_lens", {"int32", "f32"});
  DLTensor* too_many = tensor({2, 9, 4, 16}, f16);
  expect_invalid(append({.k = too_many, .v = too_many}), "kops_append_kv: k", {"8 rows", "[2, 9"});
  DLTensor* packed_rows = tensor({6, 4, 16}, f16);
  expect_invalid(append({.k = packed_rows, .v = packed_rows}), "kops_append_kv: starts", {"none"});
}

TEST_P(BadAppend, OverlappingCaches) {
  DLTensor* cache = tensor({2, 8, 4, 16}, f16);
  expect_invalid(append({.k_cache = cache, .v_cache = cache}), "kops_append_kv: v_cache",
                 {"overlap", "k_cache"});
}

TEST_P(BadAppend, IndicesOutOfRange) {
  expect_invalid(append({.lens = indices({0, 6})}), "kops_append_kv: cache_lens[1]",
                 {"3 new rows", "cache of 8", "got 6"});
  expect_invalid(append({.lens = indices({-1, 0})}), "kops_append_kv: cache_lens[0]", {"got -1"});
  expect_invalid(append({}, {.lens = indices({3, 4})}), "kops_append_kv: lens[1]",
                 {"0 to 3", "got 4"});
  const Array table = Array::input(device(), i32, {2, 1});
  table.fill([](std::int64_t b) { return static_cast<double>(2 * b); });
  expect_invalid(append({}, {.page_table = keep(table)}), "kops_append_kv: page_table[1, 0]",
                 {"2 pages", "got 2"});
}

TEST_P(BadAppend, TwoRowsForOnePlace) {
  const Array table = Array::input(device(), i32, {2, 1});
  table.fill(1);
  DLTensor* one_page = keep(table);
  expect_invalid(append({.lens = indices({0, 2})}, {.page_table = one_page}),
                 "kops_append_kv: page_table[1, 0]", {"row 2 of page 1", "page_table[0, 0]"});
  EXPECT_EQ(append({.lens = indices({0, 3})}, {.page_table = one_page}), KOPS_OK)
      << kops_last_error();
}

}  // namespace
}  // namespace kops_test
