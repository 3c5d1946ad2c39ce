#include <latch>
#include <thread>

#include "calls/samples.hpp"
#include "support/cache_fixture.hpp"
#include "support/child_process.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

class Concurrency : public CacheTest {
 protected:
  static constexpr int kThreads = 4;

  /// Runs body(thread number, exec) on threads that start together, each with a stream of its own.
  static void run_together(kops_tune_policy policy,
                           const std::function<void(int, const kops_exec&)>& body) {
    std::latch start(kThreads);
    std::array<std::jthread, kThreads> threads;
    for (int i = 0; i < kThreads; ++i) {
      threads[i] = std::jthread([&, i, stream = on_gpu() ? gpu::make_stream() : nullptr] {
        kops_exec exec = make_exec(policy);
        exec.stream = stream.get();
        start.arrive_and_wait();
        EXPECT_NO_THROW(body(i, exec));
      });
    }
  }

  static void check_each_operation() {
    for (const Call& call : one_call_of_each(device())) {
      expect_right(call, make_exec(KOPS_TUNE_ON));
    }
  }
};
KOPS_RUN_ON_EACH_DEVICE(Concurrency);

TEST_P(Concurrency, ThreadsMeetOnOneColdKey) {
  std::array<Call, kThreads> calls;
  for (Call& call : calls) {
    call = prepare(device(), tunable_matmul());
  }
  std::array<Report, kThreads> reports;
  run_together(KOPS_TUNE_ON, [&](int thread, const kops_exec& exec) {
    reports[thread] = expect_right(calls[thread], exec);
  });
  for (const Report& report : reports) {
    EXPECT_EQ(report.kernel, reports[0].kernel);
    EXPECT_NE(report.origin, KOPS_ORIGIN_DEFAULT);
  }
  EXPECT_EQ(entries_in(directory()).size(), 1U);
}

TEST_P(Concurrency, ThreadsShareNoScratchMemory) {
  std::array<std::vector<Call>, kThreads> calls;
  for (int thread = 0; thread < kThreads; ++thread) {
    calls[thread] = one_call_of_each(device(), thread);
    const std::vector<Call> more = calls_with_workspace(device(), thread + 1);
    calls[thread].insert(calls[thread].end(), more.begin(), more.end());
  }
  run_together(KOPS_TUNE_OFF, [&](int thread, const kops_exec& exec) {
    for (const Call& call : calls[thread]) {
      call.reset_outputs();
      // Queued without waiting, so that the streams overlap.
      for (int repeat = 0; repeat < 10; ++repeat) {
        call.start(exec);
      }
      EXPECT_EQ(call.faults(exec.stream), "") << call.label;
    }
  });
}

TEST_P(Concurrency, ACallMayBeTheFirstThingThatAThreadDoes) {
  for (const Call& call : one_call_of_each(device())) {
    for (const std::string& candidate : candidates_to_force(call)) {
      const kops_exec exec = make_exec(KOPS_TUNE_OFF, candidate.c_str());
      call.reset_outputs();
      // The new thread has no current CUDA context.
      std::thread([&] { EXPECT_EQ(call.invoke(&exec), KOPS_OK) << kops_last_error(); }).join();
      EXPECT_EQ(call.faults(), "") << candidate << " " << call.label;
    }
  }
}

TEST_P(Concurrency, AForkedChildFinishes) {
  if (!is_child()) {
    ChildProcess().expect_success();
    return;
  }
  // Large enough to start the library's threads, which a fork leaves behind. CUDA has not started.
  const Call threaded = prepare(Device::cpu, MatmulSpec{.a = {400, 300}, .b = {300, 400}});
  expect_right(threaded, make_exec(KOPS_TUNE_ON));
  expect_success_in_fork([&] {
    expect_right(threaded, make_exec(KOPS_TUNE_ON));
    check_each_operation();
  });
  expect_right(threaded, make_exec(KOPS_TUNE_ON));
}

}  // namespace
}  // namespace kops_test
