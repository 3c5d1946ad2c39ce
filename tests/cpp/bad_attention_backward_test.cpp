#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

using enum Type;

class BadBackward : public RefusalTest {
 protected:
  /// What is left null and is needed is filled in soundly.
  struct Tensors {
    DLTensor *dout = nullptr, *dlse = nullptr, *dq = nullptr, *dk = nullptr, *dv = nullptr;
    DLTensor *dbias = nullptr, *dsinks = nullptr;
  };

  /// Over 2 sequences of 5 queries, and keys of `key_shape`.
  kops_status backward(const Tensors& given, kops_attention_opts opts = {},
                       const Shape& key_shape = {2, 7, 2, 16}) {
    opts.struct_size = sizeof(opts);
    const auto like_q = [&](DLTensor* own = nullptr) {
      return own != nullptr ? own : tensor({2, 5, 4, 16}, f16);
    };
    const auto like_k = [&](DLTensor* own = nullptr) {
      return own != nullptr ? own : tensor(key_shape, f16);
    };
    // The CPU checks indices unasked.
    const kops_exec exec = make_exec(KOPS_TUNE_OFF, nullptr, on_gpu() ? KOPS_CHECK_INDICES : 0);
    return kops_attention_backward(like_q(given.dout), like_q(), like_k(), like_k(), like_q(),
                                   tensor({2, 4, 5}), given.dlse, like_q(given.dq),
                                   like_k(given.dk), like_k(given.dv), given.dbias, given.dsinks,
                                   &opts, &exec);
  }

  static std::string about(const char* argument) {
    return text("kops_attention_backward: ", argument);
  }
};
KOPS_RUN_ON_EACH_DEVICE(BadBackward);

TEST_P(BadBackward, Shapes) {
  expect_invalid(backward({.dout = tensor({2, 5, 4, 8}, f16)}), about("dout"),
                 {"[2, 5, 4, 16]", "[2, 5, 4, 8]"});
  expect_invalid(backward({.dlse = tensor({2, 5, 4})}), about("dlse"), {"[2, 4, 5]", "[2, 5, 4]"});
  expect_invalid(backward({.dk = tensor({2, 7, 4, 16}, f16)}), about("dk"),
                 {"[2, 7, 2, 16]", "[2, 7, 4, 16]"});
  expect_invalid(backward({.dbias = tensor({5, 7})}, {.bias = tensor({7})}), about("dbias"),
                 {"[7]", "[5, 7]"});
}

TEST_P(BadBackward, Types) {
  expect_invalid(backward({.dq = tensor({2, 5, 4, 16})}), about("dq"), {"f16", "f32"});
  expect_invalid(backward({.dv = tensor({2, 7, 2, 16}, bf16)}), about("dv"), {"type f16", "bf16"});
  expect_invalid(backward({.dbias = tensor({7}, f64)}, {.bias = tensor({7})}), about("dbias"),
                 {"f32", "f64"});
}

TEST_P(BadBackward, GradientsOfWhatIsNotThere) {
  expect_invalid(backward({.dbias = tensor({7})}), about("dbias"), {"no bias"});
  expect_invalid(backward({.dsinks = tensor({4})}), about("dsinks"), {"no sinks"});
}

TEST_P(BadBackward, LseIsNeeded) {
  const auto rows = [&] { return tensor({1, 5, 4, 16}); };
  expect_invalid(
      kops_attention_backward(rows(), rows(), rows(), rows(), rows(), nullptr, nullptr, rows(),
                              rows(), rows(), nullptr, nullptr, nullptr, nullptr),
      about("lse"), {"NULL"});
}

TEST_P(BadBackward, OverlappingOutputs) {
  DLTensor* keys = tensor({2, 7, 2, 16}, f16);
  expect_invalid(backward({.dk = keys, .dv = keys}), about("dv"), {"overlap", "from dk"});
  DLTensor* queries = tensor({2, 5, 4, 16}, f16);
  expect_invalid(backward({.dout = queries, .dq = queries}), about("dq"), {"overlap", "from dout"});
}

TEST_P(BadBackward, PagedKeys) {
  expect_unsupported(backward({}, {.k_lens = indices({1, 1}), .page_table = tensor({2, 1}, i32)}),
                     about("page_table"), {"backward", "paged"});
}

TEST_P(BadBackward, OverlappingKeyRanges) {
  expect_invalid(
      backward({}, {.k_starts = indices({0, 4}), .k_lens = indices({5, 6})}, {12, 2, 16}),
      about("k_starts"), {"overlap", "5 rows from 0", "6 rows from 4"});
}

TEST_P(BadBackward, IndicesOutOfRange) {
  expect_invalid(backward({}, {.q_lens = indices({5, 6})}), about("q_lens[1]"),
                 {"0 to 5", "got 6"});
  expect_invalid(backward({}, {.k_starts = indices({-1, 0})}), about("k_starts[0]"), {"got -1"});
  expect_invalid(backward({}, {.k_starts = indices({0, 5, 13})}, {12, 2, 16}), about("k_starts[2]"),
                 {"12", "got 13"});
}

}  // namespace
}  // namespace kops_test
