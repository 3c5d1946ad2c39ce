// Faults that any operation's tensors can have.
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

class BadTensors : public RefusalTest {
 protected:
  kops_status add_to(const DLTensor* y) {
    return kops_add(tensor({4, 6}), y, tensor({4, 6}), nullptr);
  }
};
KOPS_RUN_ON_EACH_DEVICE(BadTensors);

TEST_P(BadTensors, NullTensors) {
  DLTensor* x = tensor({1, 4, 4, 4});
  DLTensor* out = tensor({1, 4, 4, 4});
  expect_invalid(kops_add(nullptr, x, out, nullptr), "kops_add: x", {"NULL"});
  expect_invalid(kops_add(x, nullptr, out, nullptr), "kops_add: y", {"NULL"});
  expect_invalid(kops_add(x, x, nullptr, nullptr), "kops_add: out", {"NULL"});
  expect_invalid(kops_matmul(nullptr, x, out, nullptr, nullptr), "kops_matmul: a", {"NULL"});
  expect_invalid(kops_matmul(x, nullptr, out, nullptr, nullptr), "kops_matmul: b", {"NULL"});
  expect_invalid(kops_matmul(x, x, nullptr, nullptr, nullptr), "kops_matmul: out", {"NULL"});
  expect_invalid(kops_softmax(nullptr, out, nullptr, nullptr), "kops_softmax: x", {"NULL"});
  expect_invalid(kops_softmax(x, nullptr, nullptr, nullptr), "kops_softmax: out", {"NULL"});
  expect_invalid(kops_attention(nullptr, x, x, out, nullptr, nullptr, nullptr), "kops_attention: q",
                 {"NULL"});
  expect_invalid(kops_attention(x, nullptr, x, out, nullptr, nullptr, nullptr), "kops_attention: k",
                 {"NULL"});
  expect_invalid(kops_attention(x, x, nullptr, out, nullptr, nullptr, nullptr), "kops_attention: v",
                 {"NULL"});
  expect_invalid(kops_attention(x, x, x, nullptr, nullptr, nullptr, nullptr), "kops_attention: out",
                 {"NULL"});
}

TEST_P(BadTensors, NullDataOrShape) {
  DLTensor y = *tensor({4, 6});
  y.data = nullptr;
  expect_invalid(add_to(&y), "kops_add: y.data", {"[4, 6]", "NULL"});
  y = *tensor({4, 6});
  y.shape = nullptr;
  expect_invalid(add_to(&y), "kops_add: y.shape", {"2", "NULL"});
}

TEST_P(BadTensors, ImpossibleShapesAndStrides) {
  DLTensor y = *tensor({4, 6});
  y.ndim = -1;
  expect_invalid(add_to(&y), "kops_add: y.ndim", {"-1"});
  expect_unsupported(add_to(tensor(Shape(KOPS_MAX_RANK + 1, 1))), "kops_add: y.ndim", {"16", "17"});

  Shape negative{4, -6};
  Shape overflowing{INT64_MAX / 2, 6};
  y = *tensor({4, 6});
  y.strides = overflowing.data();
  expect_invalid(add_to(&y), "kops_add: y.strides", {"4611686018427387903"});
  y.strides = nullptr;
  y.shape = negative.data();
  expect_invalid(add_to(&y), "kops_add: y.shape", {"[4, -6]"});
  y.shape = overflowing.data();
  expect_invalid(add_to(&y), "kops_add: y.shape", {"4611686018427387903"});

  y = *tensor({4, 6});
  y.byte_offset = UINT64_MAX;
  expect_invalid(add_to(&y), "kops_add: y.byte_offset", {"2^58", "18446744073709551615"});
}

TEST_P(BadTensors, UnknownTypes) {
  DLTensor y = *tensor({4, 6});
  y.dtype = {kDLComplex, 64, 1};
  expect_unsupported(add_to(&y), "kops_add: y", {"f32", "code 5", "64 bits"});
  y.dtype = {kDLFloat, 32, 4};
  expect_unsupported(add_to(&y), "kops_add: y", {"4 lanes"});
  // e4m3 with infinities, which differs from e4m3fn.
  y.dtype = {8, 8, 1};
  expect_unsupported(add_to(&y), "kops_add: y", {"code 8"});
}

TEST_P(BadTensors, MismatchedOrUnknownDevices) {
  DLTensor y = *tensor({4, 6});
  y.device = {on_gpu() ? kDLCPU : kDLCUDA, 0};
  expect_invalid(add_to(&y), "kops_add: y", {"cpu", "cuda:0"});
  y.device = {kDLCUDA, 1};
  expect_invalid(add_to(&y), "kops_add: y", {on_gpu() ? "cuda:0" : "cpu", "cuda:1"});
  y.device = {kDLVulkan, 0};
  expect_unsupported(add_to(&y), "kops_add: y", {"CPU or CUDA", "7"});
}

TEST_P(BadTensors, AGpuThatDoesNotExist) {
  DLTensor* x = tensor({4});
  DLTensor* out = tensor({4});
  x->device = out->device = {kDLCUDA, 4096};
  const kops_status status = kops_add(x, x, out, nullptr);
  EXPECT_NE(status, KOPS_OK);
  EXPECT_NE(status, KOPS_ERR_INTERNAL);
  EXPECT_TRUE(std::string(kops_last_error()).starts_with("kops_add: ")) << kops_last_error();
  EXPECT_EQ(add_to(tensor({6})), KOPS_OK) << kops_last_error();
}

TEST_P(BadTensors, AnOutputThatOverlapsItself) {
  DLTensor* x = tensor({4, 6});
  expect_invalid(kops_add(x, x, tensor({4, 6}, Type::f32, {.repeated_axis = -2}), nullptr),
                 "kops_add: out", {"overlap", "[4, 6]", "[0, 1]"});

  Shape rows_too_close{5, 1};
  DLTensor out = *tensor({4, 6});
  out.strides = rows_too_close.data();
  expect_invalid(kops_softmax(x, &out, nullptr, nullptr), "kops_softmax: out",
                 {"overlap", "[5, 1]"});
}

TEST_P(BadTensors, AnOutputThatOverlapsAnInput) {
  const Array both = Array::input(device(), Type::f32, {7, 6});
  DLTensor* upper = keep(both.slice(0, 0, 6));
  DLTensor* lower = keep(both.slice(0, 1, 6));
  DLTensor* other = tensor({6, 6});
  expect_invalid(kops_add(upper, other, lower, nullptr), "kops_add: out", {"overlap", "from x"});
  expect_invalid(kops_add(other, keep(both.slice(0, 0, 1)), upper, nullptr), "kops_add: out",
                 {"overlap", "from y"});
  expect_invalid(kops_softmax(upper, lower, nullptr, nullptr), "kops_softmax: out",
                 {"overlap", "from x"});
  expect_invalid(kops_matmul(upper, other, upper, nullptr, nullptr), "kops_matmul: out",
                 {"overlap", "from a"});

  kops_matmul_opts opts = KOPS_MATMUL_OPTS_INIT;
  opts.bias = lower;
  expect_invalid(kops_matmul(other, other, upper, &opts, nullptr), "kops_matmul: out",
                 {"overlap", "from bias"});

  Shape swapped{1, 6};
  DLTensor transposed = *upper;
  transposed.strides = swapped.data();
  expect_invalid(kops_add(&transposed, other, upper, nullptr), "kops_add: out",
                 {"overlap", "from x"});
}

TEST_P(BadTensors, AWorkspaceThatOverlapsATensor) {
  const Array rows = Array::input(device(), Type::f32, {3, 6});
  DLTensor* middle = keep(rows.slice(0, 1, 1));
  DLTensor* other = tensor({1, 6});
  constexpr std::size_t kRowBytes = 6 * sizeof(float);
  kops_exec exec = make_exec(KOPS_TUNE_OFF, nullptr, KOPS_DRY_RUN);
  std::byte* const first = rows.buffer().live() + rows.origin();
  const auto softmax = [&](DLTensor* x, DLTensor* out, std::size_t start, std::size_t size) {
    exec.workspace = first + start;
    exec.workspace_size = size;
    return kops_softmax(x, out, nullptr, &exec);
  };
  EXPECT_EQ(softmax(middle, other, 0, kRowBytes), KOPS_OK) << kops_last_error();
  EXPECT_EQ(softmax(middle, other, 2 * kRowBytes, kRowBytes), KOPS_OK) << kops_last_error();

  exec.flags = 0;
  const std::string subject = "kops_softmax: exec.workspace";
  expect_invalid(softmax(middle, other, 0, kRowBytes + 1), subject, {"overlap", "from x"});
  expect_invalid(softmax(other, middle, 2 * kRowBytes - 1, 1), subject, {"overlap", "from out"});
  expect_invalid(softmax(middle, other, 0, SIZE_MAX), subject, {"2^58"});
}

TEST_P(BadTensors, InterleavedViewsAreAccepted) {
  // Each row holds two elements of x, two of y and two of out.
  const Array rows = Array::input(device(), Type::f32, {50, 6});
  DLTensor* x = keep(rows.slice(1, 0, 2));
  DLTensor* y = keep(rows.slice(1, 2, 2));
  ASSERT_EQ(kops_add(x, y, keep(rows.slice(1, 4, 2)), nullptr), KOPS_OK) << kops_last_error();

  std::vector<double> expected = rows.values();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (i % 6 >= 4) expected[i] = round_to(Type::f32, expected[i - 4] + expected[i - 2]);
  }
  rows.buffer().download();
  EXPECT_EQ(rows.results(), expected);
}

}  // namespace
}  // namespace kops_test
