// No candidate may ask for more workspace than the inputs and the output hold, plus 32 MiB. Dry
// runs need no memory, so the sizes are those of real models.
#include <utility>

#include "support/fixture.hpp"
#include "support/outline.hpp"

namespace kops_test {
namespace {

constexpr std::int64_t kAllowance = std::int64_t{32} << 20;

class Scratch : public DeviceTest {
 protected:
  static void expect_within_limit(const Call& call, std::int64_t tensor_bytes) {
    const std::vector<std::string> candidates = call.dry_run(make_exec(KOPS_TUNE_OFF)).candidates;
    EXPECT_FALSE(candidates.empty()) << call.label;
    for (const std::string& candidate : candidates) {
      const std::size_t size =
          call.dry_run(make_exec(KOPS_TUNE_OFF, candidate.c_str())).workspace_size;
      if (std::cmp_less_equal(size, tensor_bytes + kAllowance)) continue;
      ADD_FAILURE() << "<" << candidate << "> " << call.label << " asks for " << size
                    << " bytes beside tensors of " << tensor_bytes;
      return;
    }
  }

  static void check_product(Outline a, Outline b, Outline out, kops_activation activation) {
    kops_matmul_opts opts = KOPS_MATMUL_OPTS_INIT;
    opts.activation = activation;
    const Call call{
        .label = text(a.description(), " @ ", b.description(), " activation=", activation),
        .invoke = [&](const kops_exec* exec) {
          return kops_matmul(a.tensor(), b.tensor(), out.tensor(), &opts, exec);
        }};
    expect_within_limit(call, a.bytes() + b.bytes() + out.bytes());
  }
};
KOPS_RUN_ON_EACH_DEVICE(Scratch);

TEST_P(Scratch, OfMatmul) {
  const std::vector<std::array<std::int64_t, 3>> sizes{
      {8192, 8192, 8192}, {4096, 50257, 768}, {4095, 4097, 4093}, {16384, 16384, 64},
      {16, 8192, 8192},   {64, 151936, 896},  {64, 64, 1 << 20},  {9, 30001, 30001}};
  for (const auto& [m, n, k] : sizes) {
    for (const Type type : {Type::f16, Type::i8}) {
      for (const Layout& b : {Layout{}, kTransposed}) {
        for (const kops_activation activation : {KOPS_ACTIVATION_NONE, KOPS_ACTIVATION_GELU}) {
          check_product({device(), type, {m, k}}, {device(), type, {k, n}, b},
                        {device(), Type::f16, {m, n}}, activation);
        }
      }
    }
  }
}

TEST_P(Scratch, OfMatmulWithOneRepeatedRow) {
  check_product({device(), Type::f16, {65536, 8192}, {.repeated_axis = -2}},
                {device(), Type::f16, {8192, 128}}, {device(), Type::f16, {65536, 128}},
                KOPS_ACTIVATION_NONE);
}

TEST_P(Scratch, OfMatmulWithBatches) {
  // Padding multiplies the size of short rows, and a shared factor must be copied only once.
  const std::vector<std::array<Shape, 3>> shapes{
      {{{4096, 257, 9}, {4096, 9, 257}, {4096, 257, 257}}},
      {{{4095, 4093}, {64, 4093, 129}, {64, 4095, 129}}},
      {{{60000, 129, 1}, {60000, 1, 1}, {60000, 129, 1}}}};
  for (const auto& [a, b, out] : shapes) {
    check_product({device(), Type::f16, a}, {device(), Type::f16, b}, {device(), Type::f16, out},
                  KOPS_ACTIVATION_NONE);
  }
}

TEST_P(Scratch, OfSoftmaxAndItsGradient) {
  for (const Shape& shape : {Shape{262144, 128}, Shape{512, 262144}, Shape{2, 1 << 28}}) {
    for (const std::int64_t axis : {0, 1}) {
      Outline x(device(), Type::bf16, shape);
      kops_softmax_opts opts = KOPS_SOFTMAX_OPTS_INIT;
      opts.axis = {axis, 1};
      Call call{.label = text(x.description(), " axis=", axis)};
      call.invoke = [&](const kops_exec* exec) {
        return kops_softmax(x.tensor(), x.tensor(), &opts, exec);
      };
      expect_within_limit(call, 2 * x.bytes());
      call.invoke = [&](const kops_exec* exec) {
        return kops_softmax_backward(x.tensor(), x.tensor(), x.tensor(), &opts, exec);
      };
      expect_within_limit(call, 3 * x.bytes());
    }
  }
}

}  // namespace
}  // namespace kops_test
