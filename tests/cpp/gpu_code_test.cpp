// Which kernels each GPU gets from each kind of build. One machine has only one kind of GPU.
#include "cuda/gpu_code.hpp"

#include <gtest/gtest.h>

namespace kops::cuda {
namespace {

constexpr GpuCode kCuda13{.plain_from = 75, .ampere_from = 80, .hopper = true};
constexpr GpuCode kCuda12{.plain_from = 70, .ampere_from = 80, .hopper = true};

TEST(GpuCode, TheDefaultBuildsServeEveryGpuOfTheirToolkit) {
  EXPECT_EQ(kCuda13.family_of(75, false), Family::plain_gpu);
  EXPECT_EQ(kCuda13.family_of(90, false), Family::hopper);
  for (const int capability : {80, 86, 89, 100, 120}) {
    EXPECT_EQ(kCuda13.family_of(capability, false), Family::ampere) << capability;
  }
  EXPECT_EQ(kCuda12.family_of(70, false), Family::plain_gpu);
  EXPECT_EQ(kCuda12.family_of(75, false), Family::plain_gpu);
}

TEST(GpuCode, OlderGpusAreRefusedWithWhatIsServed) {
  EXPECT_EQ(kCuda13.family_of(70, false), std::nullopt);
  EXPECT_EQ(kCuda13.served(), "7.5 or later");
  EXPECT_EQ(kCuda12.family_of(61, false), std::nullopt);
  EXPECT_EQ(kCuda12.served(), "7.0 or later");
}

TEST(GpuCode, AGpuWithoutCodeOfItsOwnRunsAnOlderFamily) {
  EXPECT_EQ(kCuda13.family_of(90, true), Family::ampere);
  EXPECT_EQ((GpuCode{.ampere_from = 80}.family_of(90, false)), Family::ampere);
  EXPECT_EQ((GpuCode{.plain_from = 75, .ampere_from = 86}.family_of(80, false)), Family::plain_gpu);
}

TEST(GpuCode, HopperCodeServesHopperAlone) {
  constexpr GpuCode kOnlyHopper{.hopper = true};
  EXPECT_EQ(kOnlyHopper.family_of(80, false), std::nullopt);
  EXPECT_EQ(kOnlyHopper.family_of(100, false), std::nullopt);
  EXPECT_EQ(kOnlyHopper.family_of(90, true), std::nullopt);
  EXPECT_EQ(kOnlyHopper.served(), "9.0");
  EXPECT_EQ((GpuCode{.ampere_from = 100, .hopper = true}.served()), "9.0, or 10.0 or later");
}

TEST(GpuCode, AFamilyIsBuiltForEveryLaterOne) {
  EXPECT_TRUE(GpuCode{.hopper = true}.has_kernels_of(Family::ampere));
  EXPECT_FALSE(GpuCode{.ampere_from = 80}.has_kernels_of(Family::hopper));
  EXPECT_FALSE(GpuCode{.plain_from = 75}.has_kernels_of(Family::ampere));
}

}  // namespace
}  // namespace kops::cuda
