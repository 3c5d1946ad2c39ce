#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>

#include "support/child_process.hpp"
#include "support/files.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

constexpr const char* kResumed = "KOPS_TEST_RESUMED";

/// A GPU fault poisons the process, so the tests that remain run in a new one.
class ResumeAfterGpuFault : public testing::EmptyTestEventListener {
 public:
  explicit ResumeAfterGpuFault(std::optional<ScratchDirectory>& cache) : cache_(cache) {}

  void OnTestStart(const testing::TestInfo& next) override {
    if (!gpu::lost()) return;
    if (!children_can_run()) {
      std::printf("The GPU was lost. The run has failed, and ends here.\n");
      std::fflush(nullptr);
      std::_Exit(EXIT_FAILURE);
    }
    std::printf("The GPU was lost. The run has failed, and goes on in a new process.\n");
    std::fflush(nullptr);
    cache_.reset();
    setenv(kResumed, "1", 1);
    // The filter names only this shard's tests, so they must not be shared out again.
    unsetenv("GTEST_TOTAL_SHARDS");
    unsetenv("GTEST_SHARD_INDEX");
    const std::string filter = "--gtest_filter=" + tests_from(next);
    execl("/proc/self/exe", "kops_tests", filter.c_str(), nullptr);
    std::_Exit(EXIT_FAILURE);
  }

 private:
  static std::string tests_from(const testing::TestInfo& first) {
    const testing::UnitTest& all = *testing::UnitTest::GetInstance();
    std::string names;
    for (int s = 0; s < all.total_test_suite_count(); ++s) {
      const testing::TestSuite& suite = *all.GetTestSuite(s);
      for (int t = 0; t < suite.total_test_count(); ++t) {
        const testing::TestInfo& test = *suite.GetTestInfo(t);
        if (test.should_run() && (&test == &first || !names.empty())) {
          names += std::string(suite.name()) + "." + test.name() + ":";
        }
      }
    }
    return names;
  }

  std::optional<ScratchDirectory>& cache_;
};

int run_tests() {
  // Keep away from the user's tuning cache and policy. A child's parent has chosen both already.
  std::optional<ScratchDirectory> cache;
  if (!is_child()) {
    setenv("KOPS_CACHE_DIR", cache.emplace().path().c_str(), 1);
    unsetenv("KOPS_TUNE");
  }
  testing::UnitTest::GetInstance()->listeners().Append(new ResumeAfterGpuFault(cache));
  const int status = RUN_ALL_TESTS();
  if (std::getenv(kResumed) != nullptr) {
    std::printf("FAILED: this summary leaves out the tests that ran before the GPU was lost.\n");
  } else if (!gpu::lost()) {
    return status;
  }
  // CUDA's own exit handlers would wait for a hung kernel.
  cache.reset();
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace
}  // namespace kops_test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return kops_test::run_tests();
}
