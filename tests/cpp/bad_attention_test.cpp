#include "support/gpu.hpp"
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

using enum Type;

class BadAttention : public RefusalTest {
 protected:
  /// What is left null is filled in soundly: 2 sequences of 5 queries and 7 keys, 4 heads of 16.
  struct Tensors {
    DLTensor *q = nullptr, *k = nullptr, *v = nullptr, *out = nullptr, *lse = nullptr;
  };

  kops_status attend(Tensors given, kops_attention_opts opts = {}) {
    opts.struct_size = sizeof(opts);
    if (given.q == nullptr) given.q = tensor({2, 5, 4, 16}, f16);
    if (given.k == nullptr) given.k = tensor({2, 7, 2, 16}, f16);
    if (given.v == nullptr) given.v = given.k;
    if (given.out == nullptr)
      given.out = tensor({given.q->shape, given.q->shape + given.q->ndim}, f16);
    return kops_attention(given.q, given.k, given.v, given.out, given.lse, &opts, &exec_);
  }

  /// Over 12 packed rows.
  kops_status attend_packed(const kops_attention_opts& opts) {
    return attend({.q = tensor({12, 4, 16}, f16), .k = tensor({12, 2, 16}, f16)}, opts);
  }

  /// Over 3 pages of 4 keys, with 2 pages for each sequence.
  kops_status attend_paged(const Shape& pages, const Shape& lens) {
    const Array table = Array::input(device(), i32, {2, 2});
    table.fill([&](std::int64_t i) { return static_cast<double>(pages[i]); });
    return attend({.k = tensor({3, 4, 2, 16}, f16)},
                  {.k_lens = indices(lens), .page_table = keep(table)});
  }

  kops_exec exec_ = KOPS_EXEC_INIT;
};
KOPS_RUN_ON_EACH_DEVICE(BadAttention);

TEST_P(BadAttention, Shapes) {
  expect_invalid(attend({.q = tensor({5, 16}, f16)}), "kops_attention: q",
                 {"[B, S, H, D]", "[5, 16]"});
  expect_invalid(attend({.k = tensor({2, 7, 2, 8}, f16)}), "kops_attention: k",
                 {"[2, 7, 2, 16]", "[2, 7, 2, 8]"});
  expect_invalid(attend({.k = tensor({2, 7, 3, 16}, f16)}), "kops_attention: k",
                 {"the 4", "got 3"});
  expect_invalid(attend({.k = tensor({3, 7, 2, 16}, f16)}), "kops_attention: k",
                 {"expected 2", "[3, 7, 2, 16]"});
  expect_invalid(attend({.v = tensor({2, 6, 2, 16}, f16)}), "kops_attention: v",
                 {"[2, 7, 2, 16]", "[2, 6, 2, 16]"});
  expect_invalid(attend({.out = tensor({2, 4, 5, 16}, f16)}), "kops_attention: out",
                 {"[2, 5, 4, 16]", "[2, 4, 5, 16]"});
  expect_invalid(attend({.lse = tensor({2, 5, 4})}), "kops_attention: lse",
                 {"[2, 4, 5]", "[2, 5, 4]"});
}

TEST_P(BadAttention, Types) {
  expect_unsupported(attend({.q = tensor({2, 5, 4, 16}, i8)}), "kops_attention: q",
                     {"f16", "int8"});
  expect_invalid(attend({.k = tensor({2, 7, 2, 16}, bf16)}), "kops_attention: k",
                 {"type f16", "bf16"});
  expect_invalid(attend({.out = tensor({2, 5, 4, 16})}), "kops_attention: out", {"f16", "f32"});
  expect_invalid(attend({.lse = tensor({2, 4, 5}, f16)}), "kops_attention: lse", {"f32", "f16"});
  expect_invalid(attend({}, {.bias = tensor({7}, f64)}), "kops_attention: bias", {"f16", "f64"});
  expect_invalid(attend({}, {.mask = tensor({7}, i32)}), "kops_attention: mask", {"bool", "int32"});
  expect_invalid(attend({}, {.sinks = tensor({4}, i32)}), "kops_attention: sinks",
                 {"f32", "int32"});
  expect_invalid(attend({}, {.k_lens = tensor({2})}), "kops_attention: k_lens", {"int32", "f32"});
}

TEST_P(BadAttention, Options) {
  expect_invalid(attend({}, {.softcap = -1}), "kops_attention: softcap", {"positive", "-1"});
  expect_invalid(attend({}, {.softcap = kNan}), "kops_attention: softcap", {"positive", "nan"});
  expect_invalid(attend({}, {.window_left = {-1, 1}}), "kops_attention: window_left",
                 {"0 or more", "-1"});
  expect_invalid(attend({}, {.window_right = {-2, 1}}), "kops_attention: window_right",
                 {"0 or more", "-2"});
  expect_invalid(attend({}, {.q_position = {INT64_MIN, 1}}), "kops_attention: q_position",
                 {"-9223372036854775808"});
  expect_invalid(attend({}, {.bias = tensor({7, 5})}), "kops_attention: bias",
                 {"[2, 4, 5, 7]", "[7, 5]"});
  expect_invalid(attend({}, {.mask = tensor({2, 5, 7}, boolean)}), "kops_attention: mask",
                 {"[2, 4, 5, 7]", "[2, 5, 7]"});
  expect_invalid(attend({}, {.alibi_slopes = tensor({2})}), "kops_attention: alibi_slopes",
                 {"[4]", "[2]"});
  expect_invalid(attend({}, {.sinks = tensor({2, 4})}), "kops_attention: sinks", {"[4]", "[2, 4]"});
  expect_invalid(attend({}, {.dropout = 1.5}), "kops_attention: dropout", {"less than 1", "1.5"});
  expect_invalid(attend({}, {.dropout = -0.25}), "kops_attention: dropout",
                 {"at least 0", "-0.25"});
  expect_invalid(attend({}, {.dropout = 0.25, .seed_tensor = indices({7})}),
                 "kops_attention: seed_tensor", {"int64", "int32"});
  expect_invalid(attend({}, {.dropout = 0.25, .seed_tensor = tensor({2}, i64)}),
                 "kops_attention: seed_tensor", {"one element", "[2]"});
}

TEST_P(BadAttention, OverlappingOutputs) {
  DLTensor* q = tensor({2, 5, 4, 16}, f16);
  expect_invalid(attend({.q = q, .out = q}), "kops_attention: out", {"overlap", "from q"});

  DLTensor* out = tensor({2, 5, 4, 16}, f16);
  DLTensor lse = *tensor({2, 4, 5});
  lse.data = out->data;
  expect_invalid(attend({.out = out, .lse = &lse}), "kops_attention: lse", {"overlap", "from out"});
}

TEST_P(BadAttention, MissingOrMisshapenIndices) {
  expect_invalid(attend_packed({}), "kops_attention: q_starts", {"[12, 4, 16]", "none"});
  expect_invalid(attend_packed({.q_starts = indices({0, 5, 12}), .q_lens = indices({5, 7})}),
                 "kops_attention: q_starts", {"[2]", "[3]"});
  expect_invalid(attend_packed({.q_starts = indices({0, 5, 12}), .k_starts = indices({0, 12})}),
                 "kops_attention: k_starts", {"[3]", "[2]"});
  expect_invalid(attend({.k = tensor({12, 2, 16}, f16)}), "kops_attention: k_starts", {"none"});
  expect_invalid(attend({}, {.q_lens = indices({1, 2, 3})}), "kops_attention: q_lens",
                 {"[2]", "[3]"});
  expect_invalid(attend({}, {.page_table = tensor({2, 1}, i32)}), "kops_attention: k_lens",
                 {"page_table", "none"});
  expect_invalid(attend({}, {.k_lens = indices({1, 1}), .page_table = indices({0, 1})}),
                 "kops_attention: page_table", {"[2, max_pages]", "[2]"});
}

TEST_P(BadAttention, IndicesOutOfRange) {
  // The CPU checks unasked.
  if (on_gpu()) exec_.flags = KOPS_CHECK_INDICES;
  expect_invalid(attend({}, {.q_lens = indices({5, 6})}), "kops_attention: q_lens[1]",
                 {"0 to 5", "got 6"});
  expect_invalid(attend({}, {.k_lens = indices({-1, 7})}), "kops_attention: k_lens[0]",
                 {"0 to 7", "got -1"});
  expect_invalid(attend({}, {.k_starts = indices({0, 3}), .k_lens = indices({7, 5})}),
                 "kops_attention: k_lens[1]", {"0 to 4", "got 5"});
  expect_invalid(attend_packed({.q_starts = indices({0, 5, 13})}), "kops_attention: q_starts[2]",
                 {"12", "got 13"});
  expect_invalid(attend_packed({.q_starts = indices({0, 8, 5})}), "kops_attention: q_starts[2]",
                 {"8 to 12", "got 5"});
  expect_invalid(attend_packed({.q_starts = indices({4, 0}), .q_lens = indices({6, 5})}),
                 "kops_attention: q_starts", {"overlap", "5 rows from 0", "6 rows from 4"});
  expect_invalid(attend_packed({.bias = tensor({6, 6}), .q_starts = indices({0, 5, 12})}),
                 "kops_attention: bias", {"7 rows", "6"});
  expect_invalid(attend_paged({0, 1, 2, 3}, {8, 5}), "kops_attention: page_table[1, 1]",
                 {"3 pages", "got 3"});
  expect_invalid(attend_paged({0, 1, 2, 0}, {9, 1}), "kops_attention: k_lens[0]",
                 {"0 to 8", "got 9"});
}

TEST_P(BadAttention, UnusedPageSlotsMayHoldAnything) {
  exec_.flags = KOPS_CHECK_INDICES;
  EXPECT_EQ(attend_paged({2, -1, 99999, -1}, {4, 0}), KOPS_OK) << kops_last_error();
  if (on_gpu()) gpu::wait();
}

}  // namespace
}  // namespace kops_test
