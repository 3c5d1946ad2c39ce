// A repeated input takes no memory, so its extents can be large enough to overflow a size.
#include <gtest/gtest.h>
#include <kops/kops.h>

#include <array>
#include <cstdint>

namespace kops_test {
namespace {

using Extents = std::array<std::int64_t, 4>;

/// One f32, repeated along every axis.
struct Repeated {
  explicit Repeated(const Extents& extents) : shape(extents) {}
  Repeated(const Repeated&) = delete;
  Repeated& operator=(const Repeated&) = delete;

  float value = 1;
  Extents shape, strides{};
  DLTensor tensor{&value, {kDLCPU, 0}, 4, {kDLFloat, 32, 1}, shape.data(), strides.data(), 0};
};

TEST(CpuWorkspace, AHeadSizeCannotOverflowIt) {
  for (const char* kernel : {"decode", "flash"}) {
    for (int bits = 50; bits <= 58; ++bits) {
      Repeated endless({1, 1, 1, std::int64_t{1} << bits}), v({1, 1, 1, 1}), out({1, 1, 1, 1});
      kops_exec exec = KOPS_EXEC_INIT;
      exec.kernel = kernel;
      const kops_status status = kops_attention(&endless.tensor, &endless.tensor, &v.tensor,
                                                &out.tensor, nullptr, nullptr, &exec);
      EXPECT_EQ(status, KOPS_ERR_NO_MEMORY) << kernel << " at 2^" << bits;
      EXPECT_STREQ(kops_last_error(),
                   "kops_attention: these shapes need a workspace of over 2^48 bytes");
    }
  }
}

}  // namespace
}  // namespace kops_test
