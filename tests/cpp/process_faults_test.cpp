// fork() and exit() at the worst moments, and a driver that is too old.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "calls/samples.hpp"
#include "support/child_process.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

bool last_error_has(const char* words) {
  return std::string_view(kops_last_error()).find(words) != std::string_view::npos;
}

/// Threads that keep calling the library, and keep its locks busy: they plan and tune each call
/// anew, in a cache that cannot be written.
class Callers {
 public:
  Callers(Device device, kops_tune_policy policy) {
    for (std::vector<Call>& calls : calls_) {
      calls = one_call_of_each(device);
    }
    for (int index = 0; index < kThreads; ++index) {
      threads_[index] = std::jthread([=, this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          go_round(calls_[index], policy);
          ++rounds_[index];
        }
      });
    }
  }

  /// Waits until each thread has begun and ended another round of all operations.
  void await_round() const {
    for (const std::atomic<int>& rounds : rounds_) {
      for (const int wanted = rounds + 2; rounds < wanted;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
  }

  /// Calls that failed, but for those that CUDA's end refused.
  [[nodiscard]] int failures() const { return failures_; }

  void go_round(const std::vector<Call>& calls, kops_tune_policy policy) {
    for (const Call& call : calls) {
      kops_set_cache_dir("/dev/null/cache");
      kops_report report = KOPS_REPORT_INIT;
      kops_exec exec = make_exec(policy);
      exec.report = &report;
      const kops_status status = call.invoke(&exec);
      if (status == KOPS_OK || (status == KOPS_ERR_DEVICE && last_error_has("exiting"))) continue;
      dprintf(STDOUT_FILENO, "%s\n", kops_last_error());
      ++failures_;
    }
  }

 private:
  static constexpr int kThreads = 2;

  std::array<std::vector<Call>, kThreads> calls_;
  std::array<std::atomic<int>, kThreads> rounds_{};
  std::atomic<int> failures_ = 0;
  std::array<std::jthread, kThreads> threads_;
};

/// Runs `last_words` after every exit handler and destructor: exit() flushes its streams last.
void at_the_very_end(std::function<void()> last_words) {
  cookie_io_functions_t functions{};
  functions.write = [](void* cookie, const char* /*bytes*/, std::size_t size) {
    (*static_cast<std::function<void()>*>(cookie))();
    return static_cast<ssize_t>(size);
  };
  // Never destroyed, and kept where LeakSanitizer sees it.
  static auto* const kept = new std::function(std::move(last_words));
  std::fputc('.', fopencookie(kept, "w", functions));
}

class Processes : public DeviceTest {
 protected:
  /// `leave` ends the child while other threads call, and they go on calling to the very end.
  static void expect_clean_exit(void (*leave)()) {
    if (!is_child()) {
      const ChildProcess::Result result = ChildProcess({"KOPS_NUM_THREADS=3"}).finish();
      EXPECT_EQ(result.status, 0) << result.output;
      EXPECT_NE(result.output.find("<0 calls failed>"), std::string::npos) << result.output;
      return;
    }
    // exit() leaves these alone, since they are on the stack.
    const std::vector<Call> own = one_call_of_each(device());
    Callers callers(device(), KOPS_TUNE_CACHED);
    callers.go_round(own, KOPS_TUNE_CACHED);
    callers.await_round();
    at_the_very_end([&] {
      callers.go_round(own, KOPS_TUNE_CACHED);
      callers.await_round();
      dprintf(STDOUT_FILENO, "<%d calls failed>\n", callers.failures());
    });
    alarm(120);
    leave();
  }
};
KOPS_RUN_ON_EACH_DEVICE(Processes);

TEST_P(Processes, ExitWhileCallsRun) {
  expect_clean_exit([] { std::exit(EXIT_SUCCESS); });
}

TEST_P(Processes, ExitFromAnotherThreadWhileCallsRun) {
  expect_clean_exit([] { std::thread([] { std::exit(EXIT_SUCCESS); }).join(); });
}

class CpuProcesses : public DeviceTest {};
KOPS_RUN_ON(CpuProcesses, Device::cpu);

TEST_P(CpuProcesses, ForkWhileCallsRun) {
  if (!is_child()) return static_cast<void>(ChildProcess({"KOPS_NUM_THREADS=3"}).expect_success());
  constexpr int kForks = 16;
  const Call call = prepare(device(), tunable_matmul(24));
  const Callers callers(device(), KOPS_TUNE_ON);
  for (int fork = 0; fork < kForks && !HasFailure(); ++fork) {
    expect_success_in_fork([&] { expect_right(call, make_exec(KOPS_TUNE_ON)); });
  }
  EXPECT_EQ(callers.failures(), 0);
}

class GpuProcesses : public DeviceTest {};
KOPS_RUN_ON(GpuProcesses, Device::cuda);

TEST_P(GpuProcesses, ForkAfterCudaHasStarted) {
  if (!is_child()) return static_cast<void>(ChildProcess().expect_success());
  std::vector<Call> calls = one_call_of_each(device());
  const Call on_cpu = prepare(Device::cpu, tunable_matmul());
  const auto in_child = [&] {
    for (Call& call : calls) {
      EXPECT_EQ(call.invoke(nullptr), KOPS_ERR_DEVICE) << call.label;
      EXPECT_TRUE(last_error_has("forked")) << kops_last_error();
      call.invoke = nullptr;  // destroys its layout
    }
    expect_right(on_cpu, make_exec(KOPS_TUNE_ON));
  };
  // First only the program has used CUDA, and then the library too.
  for (int round = 0; round < 2; ++round) {
    expect_success_in_fork(in_child);
    for (const Call& call : calls) {
      expect_right(call, make_exec(KOPS_TUNE_OFF));
    }
  }
}

TEST(OldDriver, IsNamedAndLeavesTheCpuWorking) {
  const auto mock =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("libold_driver.so");
  if (!std::filesystem::exists(mock)) GTEST_SKIP() << "a CUDA build makes " << mock;
  if (!is_child()) return static_cast<void>(ChildProcess().expect_success());
  // From now on it answers to the driver's name.
  ASSERT_NE(dlopen(mock.c_str(), RTLD_NOW), nullptr) << dlerror();

  const Array x = Array::input(Device::cpu, Type::f32, {4});
  DLTensor on_gpu = *x.tensor();
  on_gpu.device = {kDLCUDA, 0};
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(kops_softmax(&on_gpu, &on_gpu, nullptr, nullptr), KOPS_ERR_DEVICE);
    EXPECT_TRUE(last_error_has("need an NVIDIA driver for CUDA")) << kops_last_error();
    EXPECT_TRUE(last_error_has("has one for 11.4")) << kops_last_error();
  }
  kops_system_info info = KOPS_SYSTEM_INFO_INIT;
  ASSERT_EQ(kops_system_describe(0, &info), KOPS_OK) << kops_last_error();
  EXPECT_NE(std::string(info.text).find("serves CUDA 11.4"), std::string::npos) << info.text;
  expect_right(prepare(Device::cpu, tunable_matmul()), make_exec(KOPS_TUNE_ON));
}

}  // namespace
}  // namespace kops_test
