// Tensors and options that do not fit a layout.
#include "calls/attention_backward.hpp"
#include "calls/sparse_matmul.hpp"
#include "support/gpu.hpp"
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

using enum Product;
using enum Type;

class BadSparse : public RefusalTest {
 protected:
  /// Both stand for matrices of 32 x 48, and have 6 blocks a head.
  static LayoutHandle shared() { return create_layout(full_pattern(16, {2, 3})); }
  static LayoutHandle two_heads() { return create_layout(full_pattern(16, {2, 2, 3})); }

  DLTensor* sparse(Type type = f32) { return tensor({3, 12, 16, 16}, type); }

  kops_status multiply(Product product, const Shape& a, const Shape& b, const Shape& out,
                       const LayoutHandle& layout = shared(), bool transpose_sparse = false) {
    kops_sparse_matmul_opts opts = KOPS_SPARSE_MATMUL_OPTS_INIT;
    opts.transpose_sparse = transpose_sparse;
    return function_of(product)(tensor(a), tensor(b), layout.get(), tensor(out), &opts, nullptr);
  }

  static kops_status softmax(const DLTensor* x, DLTensor* out, kops_sparse_softmax_opts opts = {}) {
    opts.struct_size = sizeof(opts);
    return kops_sparse_softmax(x, shared().get(), out, &opts, nullptr);
  }

  kops_status softmax_with(const kops_sparse_softmax_opts& opts) {
    return softmax(sparse(f16), sparse(f16), opts);
  }

  static kops_status softmax_backward(const DLTensor* dout, const DLTensor* out, DLTensor* dx) {
    return kops_sparse_softmax_backward(dout, out, shared().get(), dx, nullptr, nullptr);
  }

  kops_status attend(const Shape& q, const Shape& k, const LayoutHandle& layout,
                     kops_attention_opts opts = {}) {
    opts.struct_size = sizeof(opts);
    opts.layout = layout.get();
    // The CPU checks indices unasked.
    const kops_exec exec = make_exec(KOPS_TUNE_OFF, nullptr, on_gpu() ? KOPS_CHECK_INDICES : 0);
    return kops_attention(tensor(q), tensor(k), tensor(k), tensor(q), nullptr, &opts, &exec);
  }
};
KOPS_RUN_ON_EACH_DEVICE(BadSparse);

TEST_P(BadSparse, SparseTensorsThatDoNotFitTheLayout) {
  expect_invalid(multiply(sdd, {32, 8}, {8, 48}, {7, 16, 16}), "kops_sparse_sdd: out",
                 {"[Z, H * 6, 16, 16]", "layout [2, 3]", "got [7, 16, 16]"});
  expect_invalid(multiply(dsd, {1, 6, 32, 32}, {48, 8}, {32, 8}), "kops_sparse_dsd: a",
                 {"block size 16", "got [1, 6, 32, 32]"});
  expect_invalid(multiply(dds, {8, 32}, {6, 16, 16}, {2, 8, 48}, two_heads()), "kops_sparse_dds: b",
                 {"[Z, 12, 16, 16]", "layout [2, 2, 3]", "got [6, 16, 16]"});
  expect_invalid(
      multiply(dsd, {1, 16, 16}, {48, 8}, {32, 8}, create_layout(empty_pattern(16, {2, 3}))),
      "kops_sparse_dsd: a", {"[Z, 0, 16, 16]", "got [1, 16, 16]"});
  expect_invalid(softmax(tensor({6, 16, 8}), tensor({6, 16, 8})), "kops_sparse_softmax: x",
                 {"layout [2, 3]", "got [6, 16, 8]"});
  const auto five = [&] { return tensor({5, 16, 16}); };
  expect_invalid(softmax_backward(five(), five(), five()), "kops_sparse_softmax_backward: out",
                 {"layout [2, 3]", "got [5, 16, 16]"});
}

TEST_P(BadSparse, DenseTensorsThatDoNotFitTheLayout) {
  const Shape blocks{6, 16, 16};
  expect_invalid(multiply(sdd, {30, 8}, {8, 48}, blocks), "kops_sparse_sdd: a",
                 {"32 rows", "layout [2, 3]", "got [30, 8]"});
  expect_invalid(multiply(sdd, {32, 8}, {8, 64}, blocks), "kops_sparse_sdd: b",
                 {"48 columns", "layout [2, 3]", "got [8, 64]"});
  expect_invalid(multiply(dsd, blocks, {32, 8}, {32, 8}), "kops_sparse_dsd: b",
                 {"48 rows", "layout [2, 3]", "got [32, 8]"});
  expect_invalid(multiply(dsd, blocks, {48, 8}, {48, 8}), "kops_sparse_dsd: out",
                 {"32 rows", "layout [2, 3]", "got [48, 8]"});
  expect_invalid(multiply(dds, {8, 48}, blocks, {8, 48}), "kops_sparse_dds: a",
                 {"32 columns", "layout [2, 3]", "got [8, 48]"});
  expect_invalid(multiply(dsd, blocks, {48, 8}, {32, 8}, shared(), true), "kops_sparse_dsd: b",
                 {"32 rows", "transposed", "[1, 1, 48, 32]", "got [48, 8]"});
}

TEST_P(BadSparse, DenseTensorsThatDoNotFitEachOther) {
  expect_invalid(multiply(sdd, {32, 8}, {9, 48}, {6, 16, 16}), "kops_sparse_sdd: b",
                 {"[32, 8]", "got [9, 48]"});
  expect_invalid(multiply(dsd, {6, 16, 16}, {48, 8}, {32, 9}), "kops_sparse_dsd: out",
                 {"[48, 8]", "got [32, 9]"});
  expect_invalid(multiply(dds, {8, 32}, {6, 16, 16}, {9, 48}), "kops_sparse_dds: out",
                 {"[8, 32]", "got [9, 48]"});
}

TEST_P(BadSparse, BatchesHeadsAndRanks) {
  expect_invalid(multiply(dsd, {3, 6, 16, 16}, {48, 8}, {2, 1, 32, 8}), "kops_sparse_dsd: out",
                 {"3 batch entries", "[3, 6, 16, 16]", "got [2, 1, 32, 8]"});
  expect_invalid(multiply(dsd, {6, 16, 16}, {2, 48, 8}, {2, 32, 8}), "kops_sparse_dsd: b",
                 {"1 heads", "[6, 16, 16]", "got [2, 48, 8]"});
  expect_invalid(multiply(dsd, {6, 16, 16}, {48, 8}, {2, 32, 8}), "kops_sparse_dsd: out",
                 {"1 heads", "[6, 16, 16]", "got [2, 32, 8]"});
  expect_invalid(multiply(sdd, {3, 32, 8}, {8, 48}, {12, 16, 16}, two_heads()),
                 "kops_sparse_sdd: a", {"2 heads", "layout [2, 2, 3]", "got [3, 32, 8]"});
  expect_invalid(multiply(sdd, {2, 1, 32, 8}, {8, 48}, {6, 16, 16}), "kops_sparse_sdd: a",
                 {"batch entries", "[6, 16, 16]", "got [2, 1, 32, 8]"});
  expect_invalid(multiply(dsd, {6, 16, 16}, {48}, {32}), "kops_sparse_dsd: b",
                 {"2 to 4 axes", "[48]"});
  expect_invalid(multiply(dds, {8, 32}, {1, 1, 6, 16, 16}, {8, 48}), "kops_sparse_dds: b",
                 {"2 to 4 axes", "[1, 1, 6, 16, 16]"});
}

TEST_P(BadSparse, TypesOfAProduct) {
  const auto multiply_types = [&](Type a, Type b, Type out) {
    return kops_sparse_dsd(tensor({6, 16, 16}, a), tensor({48, 8}, b), shared().get(),
                           tensor({32, 8}, out), nullptr, nullptr);
  };
  expect_invalid(multiply_types(f16, bf16, f16), "kops_sparse_dsd: b", {"type f16", "got bf16"});
  expect_invalid(multiply_types(f16, f16, f32), "kops_sparse_dsd: out", {"type f16", "got f32"});
  expect_unsupported(multiply_types(i8, i8, i8), "kops_sparse_dsd: a", {"f32", "int8"});
}

TEST_P(BadSparse, NullTensorsAndLayouts) {
  const LayoutHandle layout = shared();
  DLTensor* x = sparse();
  for (const Product product : kProducts) {
    const auto call = function_of(product);
    const std::string name = text("kops_sparse_", name_of(product), ": ");
    expect_invalid(call(nullptr, x, layout.get(), x, nullptr, nullptr), name + "a", {"NULL"});
    expect_invalid(call(x, nullptr, layout.get(), x, nullptr, nullptr), name + "b", {"NULL"});
    expect_invalid(call(x, x, nullptr, x, nullptr, nullptr), name + "layout", {"NULL"});
    expect_invalid(call(x, x, layout.get(), nullptr, nullptr, nullptr), name + "out", {"NULL"});
  }
  expect_invalid(softmax(nullptr, x), "kops_sparse_softmax: x", {"NULL"});
  expect_invalid(softmax(x, nullptr), "kops_sparse_softmax: out", {"NULL"});
  expect_invalid(kops_sparse_softmax(x, nullptr, x, nullptr, nullptr),
                 "kops_sparse_softmax: layout", {"NULL"});
  expect_invalid(softmax_backward(nullptr, x, x), "kops_sparse_softmax_backward: dout", {"NULL"});
  expect_invalid(softmax_backward(x, nullptr, x), "kops_sparse_softmax_backward: out", {"NULL"});
  expect_invalid(softmax_backward(x, x, nullptr), "kops_sparse_softmax_backward: dx", {"NULL"});
  expect_invalid(kops_sparse_softmax_backward(x, x, nullptr, x, nullptr, nullptr),
                 "kops_sparse_softmax_backward: layout", {"NULL"});
}

TEST_P(BadSparse, OverlappingOutputs) {
  const LayoutHandle one_block = create_layout(full_pattern(16, {1, 1}));
  DLTensor* a = tensor({16, 16});
  DLTensor* b = tensor({16, 16});
  for (const Product product : kProducts) {
    const std::string subject = text("kops_sparse_", name_of(product), ": out");
    expect_invalid(function_of(product)(a, b, one_block.get(), a, nullptr, nullptr), subject,
                   {"overlap", "from a"});
    expect_invalid(function_of(product)(a, b, one_block.get(), b, nullptr, nullptr), subject,
                   {"overlap", "from b"});
  }

  const Array both = Array::input(device(), f32, {7, 16, 16});
  DLTensor* first = keep(both.slice(0, 0, 6));
  DLTensor* last = keep(both.slice(0, 1, 6));
  DLTensor* other = tensor({6, 16, 16});
  expect_invalid(softmax(first, last), "kops_sparse_softmax: out", {"overlap", "from x"});
  expect_invalid(
      softmax(other, first, {.bias = keep(both.slice(0, 0, 1).slice(1, 0, 1).slice(2, 0, 1))}),
      "kops_sparse_softmax: out", {"overlap", "from bias"});
  expect_invalid(softmax_backward(first, other, last), "kops_sparse_softmax_backward: dx",
                 {"overlap", "from dout"});
  expect_invalid(softmax_backward(other, first, last), "kops_sparse_softmax_backward: dx",
                 {"overlap", "from out"});

  DLTensor* repeated = tensor({6, 16, 16}, f32, {.repeated_axis = -3});
  expect_invalid(softmax(other, repeated), "kops_sparse_softmax: out", {"do not overlap"});
  expect_invalid(softmax_backward(other, other, repeated), "kops_sparse_softmax_backward: dx",
                 {"do not overlap"});
}

TEST_P(BadSparse, SoftmaxShapesAndTypes) {
  expect_invalid(softmax(sparse(), tensor({3, 6, 16, 16})), "kops_sparse_softmax: out",
                 {"[3, 12, 16, 16]", "[3, 6, 16, 16]"});
  expect_invalid(softmax(sparse(), sparse(f16)), "kops_sparse_softmax: out", {"f32", "f16"});
  expect_unsupported(softmax(sparse(i32), sparse(i32)), "kops_sparse_softmax: x", {"int32"});
  expect_invalid(softmax_backward(tensor({12, 16, 16}), sparse(), sparse()),
                 "kops_sparse_softmax_backward: dout", {"[3, 12, 16, 16]", "got [12, 16, 16]"});
  expect_invalid(softmax_backward(sparse(), sparse(), sparse(f64)),
                 "kops_sparse_softmax_backward: dx", {"f32", "f64"});
}

TEST_P(BadSparse, SoftmaxTerms) {
  expect_invalid(softmax_with({.bias = tensor({48, 32})}), "kops_sparse_softmax: bias",
                 {"[3, 2, 32, 48]", "got [48, 32]"});
  expect_invalid(softmax_with({.key_bias = tensor({2, 48})}), "kops_sparse_softmax: key_bias",
                 {"[3, 48]", "got [2, 48]"});
  expect_invalid(softmax_with({.mask = tensor({3, 32, 48}, boolean)}), "kops_sparse_softmax: mask",
                 {"[3, 2, 32, 48]", "got [3, 32, 48]"});
  expect_invalid(softmax_with({.bias = tensor({48}, bf16)}), "kops_sparse_softmax: bias",
                 {"f16 or f32", "bf16"});
  expect_invalid(softmax_with({.key_bias = tensor({48}, boolean)}), "kops_sparse_softmax: key_bias",
                 {"f16 or f32", "bool"});
  expect_invalid(softmax_with({.mask = tensor({48})}), "kops_sparse_softmax: mask",
                 {"bool", "f32"});
}

TEST_P(BadSparse, AGridThatDoesNotJustCoverBatchedAttention) {
  expect_invalid(attend({1, 33, 2, 8}, {1, 48, 2, 8}, shared()), "kops_attention: layout",
                 {"[3, 3]", "[1, 33, 2, 8]", "got layout [2, 3]"});
  expect_invalid(attend({1, 32, 2, 8}, {1, 32, 2, 8}, shared()), "kops_attention: layout",
                 {"[2, 2]", "[1, 32, 2, 8]", "got layout [2, 3]"});
  // The heads that count are those of the queries.
  expect_invalid(attend({1, 32, 4, 8}, {1, 48, 2, 8}, two_heads()), "kops_attention: layout",
                 {"[4, 2, 3]", "got layout [2, 2, 3]"});

  const LayoutHandle layout = shared();
  const kops_attention_opts opts{.struct_size = sizeof(opts), .layout = layout.get()};
  const auto rows = [&] { return tensor({1, 16, 2, 8}); };
  expect_invalid(
      kops_attention_backward(rows(), rows(), rows(), rows(), rows(), tensor({1, 2, 16}), nullptr,
                              rows(), rows(), rows(), nullptr, nullptr, &opts, nullptr),
      "kops_attention_backward: layout", {"[1, 1]", "got layout [2, 3]"});
}

TEST_P(BadSparse, PackedAndPagedSequencesLongerThanTheGrid) {
  expect_invalid(attend({40, 2, 8}, {40, 2, 8}, shared(), {.q_starts = indices({0, 7, 40})}),
                 "kops_attention: ", {"layout", "33 rows", "32"});
  const Array pages = Array::input(device(), i32, {1, 4});
  pages.fill(0);
  expect_invalid(attend({1, 32, 2, 8}, {1, 16, 2, 8}, shared(),
                        {.k_lens = indices({49}), .page_table = keep(pages)}),
                 "kops_attention: ", {"layout", "49 rows", "48"});
}

TEST_P(BadSparse, DenseKernelsDeclineALayout) {
  if (!on_gpu()) GTEST_SKIP() << "every CPU kernel takes a layout";
  if (!gpu::has_fast_kernels()) GTEST_SKIP() << "the generic kernel takes a layout";
  std::vector<const char*> kernels{"sm80_mma"};
  if (gpu::is_hopper()) kernels.push_back("sm90_wgmma");
  const AttentionSpec spec{.queries = batched(1, 128), .pattern = random_pattern(16, {8, 8})};
  for (const Call& call : {prepare(device(), spec), prepare(device(), BackwardSpec{spec})}) {
    for (const char* kernel : kernels) {
      const kops_exec exec = make_exec(KOPS_TUNE_OFF, kernel);
      expect_unsupported(call.invoke(&exec), "kops_attention", {kernel, "it takes no layout"});
    }
  }
}

}  // namespace
}  // namespace kops_test
