// Shapes, types and options that add, softmax and matmul must refuse.
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

class BadArguments : public RefusalTest {
 protected:
  kops_status softmax_with(kops_softmax_opts opts) {
    opts.struct_size = sizeof(opts);
    return kops_softmax(tensor({4, 6}, Type::f16), tensor({4, 6}, Type::f16), &opts, nullptr);
  }

  kops_status multiply(const Shape& a, const Shape& b, const Shape& out) {
    return kops_matmul(tensor(a), tensor(b), tensor(out), nullptr, nullptr);
  }

  /// [4, 8] times [8, 6].
  kops_status multiply(Type a, Type b, Type out, kops_matmul_opts opts = {}) {
    opts.struct_size = sizeof(opts);
    return kops_matmul(tensor({4, 8}, a), tensor({8, 6}, b), tensor({4, 6}, out), &opts, nullptr);
  }
};
KOPS_RUN_ON_EACH_DEVICE(BadArguments);

using enum Type;

TEST_P(BadArguments, AddShapesAndTypes) {
  DLTensor* x = tensor({4, 6});
  DLTensor* out = tensor({4, 6});
  expect_invalid(kops_add(x, tensor({5}), out, nullptr), "kops_add: y", {"[4, 6]", "[5]"});
  expect_invalid(kops_add(x, x, tensor({6, 4}), nullptr), "kops_add: out", {"[4, 6]", "[6, 4]"});
  expect_invalid(kops_add(x, tensor({6}, f16), out, nullptr), "kops_add: y", {"f32", "f16"});
  expect_invalid(kops_add(x, x, tensor({4, 6}, f64), nullptr), "kops_add: out", {"f32", "f64"});
  DLTensor* integers = tensor({4}, i32);
  expect_unsupported(kops_add(integers, integers, tensor({4}, i32), nullptr), "kops_add: x",
                     {"f32", "int32"});
}

TEST_P(BadArguments, SoftmaxShapesAndTypes) {
  DLTensor* x = tensor({4, 6});
  expect_invalid(kops_softmax(x, tensor({4, 7}), nullptr, nullptr), "kops_softmax: out",
                 {"[4, 6]", "[4, 7]"});
  expect_invalid(kops_softmax(x, tensor({4, 6}, bf16), nullptr, nullptr), "kops_softmax: out",
                 {"f32", "bf16"});
  expect_invalid(kops_softmax(tensor({}), tensor({}), nullptr, nullptr), "kops_softmax: x",
                 {"1 axis", "[]"});
}

TEST_P(BadArguments, SoftmaxOptions) {
  expect_invalid(softmax_with({.axis = {2, 1}}), "kops_softmax: axis", {"-2 to 1", "got 2"});
  expect_invalid(softmax_with({.axis = {-3, 1}}), "kops_softmax: axis", {"-2 to 1", "got -3"});
  expect_invalid(softmax_with({.bias = tensor({4})}), "kops_softmax: bias", {"[4, 6]", "[4]"});
  expect_invalid(softmax_with({.bias = tensor({2, 4, 6})}), "kops_softmax: bias",
                 {"[4, 6]", "[2, 4, 6]"});
  expect_invalid(softmax_with({.bias = tensor({6}, bf16)}), "kops_softmax: bias",
                 {"f16 or f32", "bf16"});
  expect_invalid(softmax_with({.mask = tensor({5}, boolean)}), "kops_softmax: mask",
                 {"[4, 6]", "[5]"});
  expect_invalid(softmax_with({.mask = tensor({6})}), "kops_softmax: mask", {"bool", "f32"});
}

TEST_P(BadArguments, SoftmaxBackward) {
  DLTensor* rows = tensor({4, 6});
  const auto backward = [&](DLTensor* dout, DLTensor* dx, kops_softmax_opts opts = {}) {
    opts.struct_size = sizeof(opts);
    return kops_softmax_backward(dout, rows, dx, &opts, nullptr);
  };
  expect_invalid(backward(nullptr, rows), "kops_softmax_backward: dout", {"NULL"});
  expect_invalid(backward(tensor({4, 7}), rows), "kops_softmax_backward: dout",
                 {"[4, 6]", "[4, 7]"});
  expect_invalid(backward(rows, tensor({4, 6}, bf16)), "kops_softmax_backward: dx",
                 {"f32", "bf16"});
  expect_invalid(backward(rows, rows, {.axis = {2, 1}}), "kops_softmax_backward: axis",
                 {"-2 to 1", "got 2"});
  expect_invalid(backward(rows, rows, {.mask = tensor({5}, boolean)}),
                 "kops_softmax_backward: mask", {"[4, 6]", "[5]"});
}

TEST_P(BadArguments, MatmulShapes) {
  expect_invalid(multiply({32, 64}, {48, 16}, {32, 16}), "kops_matmul: b",
                 {"[32, 64]", "[48, 16]"});
  expect_invalid(multiply({4, 8}, {7}, {4}), "kops_matmul: b", {"[4, 8]", "[7]"});
  expect_invalid(multiply({2, 4, 8}, {3, 8, 6}, {3, 4, 6}), "kops_matmul: b",
                 {"[2, 4, 8]", "[3, 8, 6]"});
  expect_invalid(multiply({4, 8}, {8, 6}, {6, 4}), "kops_matmul: out", {"[4, 6]", "[6, 4]"});
  expect_invalid(multiply({8}, {8, 6}, {1, 6}), "kops_matmul: out", {"[6]", "[1, 6]"});
  expect_invalid(multiply({}, {8, 6}, {6}), "kops_matmul: a", {"1 axis", "[]"});
  expect_invalid(multiply({0, 8}, {7, 6}, {0, 6}), "kops_matmul: b", {"[0, 8]", "[7, 6]"});
}

TEST_P(BadArguments, MatmulTypes) {
  expect_invalid(multiply(f16, bf16, f16), "kops_matmul: b", {"type f16", "got bf16"});
  expect_invalid(multiply(i8, e4m3, f32), "kops_matmul: b", {"type int8", "e4m3"});
  expect_invalid(multiply(f32, f32, f16), "kops_matmul: out", {"f32 inputs", "got f16"});
  expect_invalid(multiply(e4m3, e4m3, i32), "kops_matmul: out", {"e4m3", "got int32"});
  expect_unsupported(multiply(i64, i64, i64), "kops_matmul: a", {"f16", "got int64"});
}

TEST_P(BadArguments, AnUnsupportedMixOfTypesListsTheSupportedOnes) {
  const Mentions supported = {"f16 or bf16 to the same or f32", "f32 to f32", "f64 to f64",
                              "int8 to int32", "int8 or fp8 (e4m3fn, e5m2) to f16, bf16 or f32"};
  expect_invalid(multiply(f16, i8, f16), "kops_matmul: b", supported);
  expect_invalid(multiply(e4m3, bf16, bf16), "kops_matmul: b", supported);
  expect_invalid(multiply(f16, f16, bf16), "kops_matmul: out", supported);
  expect_invalid(multiply(i8, i8, i8), "kops_matmul: out", supported);
  expect_unsupported(multiply(u8, u8, i32), "kops_matmul: a", supported);
}

TEST_P(BadArguments, MatmulOptions) {
  expect_invalid(multiply(f32, f32, f32, {.bias = tensor({4})}), "kops_matmul: bias",
                 {"[4, 6]", "[4]"});
  expect_invalid(multiply(f32, f32, f32, {.bias = tensor({6}, f16)}), "kops_matmul: bias",
                 {"f32", "f16"});
  expect_invalid(multiply(f32, f32, f32, {.activation = 99}), "kops_matmul: activation",
                 {"0 to 4", "99"});
  expect_invalid(multiply(f16, f16, f16, {.scale_a = tensor({1})}), "kops_matmul: scale_a",
                 {"int8 or fp8", "f16"});
  expect_invalid(multiply(i8, i8, f16, {.scale_a = tensor({6})}), "kops_matmul: scale_a",
                 {"[4]", "[6]"});
  expect_invalid(multiply(i8, i8, f16, {.scale_b = tensor({6, 1})}), "kops_matmul: scale_b",
                 {"[1, 6]", "[6, 1]"});
  expect_invalid(multiply(i8, i8, f16, {.scale_b = tensor({6}, f16)}), "kops_matmul: scale_b",
                 {"f32", "f16"});
}

TEST_P(BadArguments, AnIntegerProductTakesNoOtherTerm) {
  expect_invalid(multiply(i8, i8, i32, {.alpha = {2, 1}}), "kops_matmul: alpha", {"int32"});
  expect_invalid(multiply(i8, i8, i32, {.beta = 1}), "kops_matmul: beta", {"int32"});
  expect_invalid(multiply(i8, i8, i32, {.bias = tensor({6})}), "kops_matmul: bias", {"int32"});
  expect_invalid(multiply(i8, i8, i32, {.scale_a = tensor({})}), "kops_matmul: scale_a", {"int32"});
  expect_invalid(multiply(i8, i8, i32, {.activation = KOPS_ACTIVATION_RELU}),
                 "kops_matmul: activation", {"int32"});
}

}  // namespace
}  // namespace kops_test
