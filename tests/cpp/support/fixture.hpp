#pragma once

#include <gtest/gtest.h>

#include "support/call.hpp"

namespace kops_test {

/// Runs the call from fresh outputs, and fails the test unless its results are right.
Report expect_right(const Call& call, const kops_exec& exec);

/// Likewise, on the candidate least likely to be wrong: for calls that only prepare a test.
void run_most_general(const Call& call);

std::string kernel_of(const std::string& candidate);

/// Whether cuBLASLt would have taken the call, had it been installed.
bool lacks_cublaslt(const Report& report);

/// The call's candidates under these kops_exec flags, the most general first: should a fast kernel
/// bring the GPU down, the others have had their say. KOPS_TEST_KERNELS=name,name keeps only those.
std::vector<std::string> candidates_to_force(const Call& call, std::uint32_t flags = 0);

/// Checks the call forced onto each of its candidates, and then as it runs by default.
/// Returns the report of a dry run.
Report check_every_candidate(const Call& call, std::uint32_t flags = 0);

/// Each candidate must give the same bits in the library's workspace, a clean one and a dirty one.
void expect_same_bits_in_any_workspace(const Call& call, std::uint32_t flags = 0);

/// Skips the test when its device is missing, or fails it under KOPS_TEST_REQUIRE_GPU=1.
class DeviceTest : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override;

  static Device device() { return GetParam(); }
  static bool on_gpu() { return device() == Device::cuda; }
  /// Sizes that fill a GPU would take a small CPU long to check, and reach nothing more there.
  static std::int64_t on_gpu_else(std::int64_t many, std::int64_t few) {
    return on_gpu() ? many : few;
  }

  template <class Spec>
  static void check(const Spec& spec) {
    check_every_candidate(prepare(device(), spec));
  }

  /// Checks the forward pass and the backward pass.
  template <class Spec>
  static void check_both(const Spec& spec) {
    check(spec);
    check(backward_of(spec));
  }
};

/// A fixture for one operation, whose check() takes a braced `Spec`.
template <class Spec>
class OperationTest : public DeviceTest {
 protected:
  static void check(const Spec& spec) { DeviceTest::check(spec); }
};

void PrintTo(Device device, std::ostream* stream);

}  // namespace kops_test

// Tests are named Suite.Test/cpu and Suite.Test/cuda.
#define KOPS_RUN_ON(suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(__VA_ARGS__), testing::PrintToStringParamName())
#define KOPS_RUN_ON_EACH_DEVICE(suite) KOPS_RUN_ON(suite, Device::cpu, Device::cuda)
