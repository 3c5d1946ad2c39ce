// When memory runs out, a call gives its right result, or NO_MEMORY with its outputs untouched.
#include <pthread.h>

#include "calls/attention_backward.hpp"
#include "calls/samples.hpp"
#include "support/allocations.hpp"
#include "support/cache_fixture.hpp"
#include "support/child_process.hpp"
#include "support/gpu.hpp"
#include "support/outline.hpp"

namespace kops_test {
namespace {

namespace fs = std::filesystem;

void expect_no_memory(kops_status status) {
  const std::string message = kops_last_error();
  EXPECT_EQ(status, KOPS_ERR_NO_MEMORY) << message;
  EXPECT_TRUE(message.starts_with("kops_")) << message;
  EXPECT_NE(message.find("memory"), std::string::npos) << message;
}

class HostMemory : public CacheTest {
 protected:
  void SetUp() override {
    CacheTest::SetUp();
    kops_set_num_threads(3);
    if (!allocations_can_fail()) GTEST_SKIP() << "a sanitizer has its own operator new";
  }
  void TearDown() override { kops_set_num_threads(0); }

  /// Fails the first allocation of `attempt`, then the second, and so on until it says that none
  /// failed: each alone, and with all that follow it.
  static void fail_each_in_turn(const std::function<bool(const Shortage&)>& attempt) {
    for (const bool lasting : {false, true}) {
      Shortage shortage{.lasting = lasting, .aligned = !on_gpu()};
      for (bool struck = true; struck && !HasFailure(); ++shortage.granted) {
        SCOPED_TRACE(text("allocation ", shortage.granted, lasting ? " and on" : ""));
        struck = attempt(shortage);
        EXPECT_TRUE(struck || shortage.granted > 0) << "nothing was allocated";
      }
    }
  }

  /// Returns whether the shortage struck.
  static bool attempt(const Call& call, kops_tune_policy policy, const Shortage& shortage) {
    kops_report report = KOPS_REPORT_INIT;
    kops_exec exec = make_exec(policy);
    exec.report = &report;
    call.reset_outputs();
    kops_status status = KOPS_OK;
    const bool struck = strikes_during(shortage, [&] { status = call.invoke(&exec); });
    if (status == KOPS_OK) {
      EXPECT_EQ(call.faults(), "") << call.label;
    } else {
      expect_no_memory(status);
      EXPECT_TRUE(call.outputs_untouched()) << call.label;
      EXPECT_EQ(report.kernel, nullptr);
    }
    return struck;
  }
};
KOPS_RUN_ON_EACH_DEVICE(HostMemory);

TEST_P(HostMemory, InEachOperation) {
  for (const Call& call : one_call_of_each(device())) {
    expect_right(call, make_exec(KOPS_TUNE_CACHED));
    fail_each_in_turn([&](const Shortage& shortage) {
      use_directory(directory());  // so that the call plans anew
      const bool struck = attempt(call, KOPS_TUNE_CACHED, shortage);
      expect_right(call, make_exec(KOPS_TUNE_CACHED));
      return struck;
    });
  }
}

class CpuMemory : public HostMemory {};
KOPS_RUN_ON(CpuMemory, Device::cpu);

TEST_P(CpuMemory, InTheFirstCallOfAProcess) {
  if (!is_child()) return static_cast<void>(ChildProcess().expect_success());
  // Only forks make calls, so each finds a library that knows nothing of this machine yet.
  const auto check = [](const Call& call) {
    expect_success_in_fork([&] { expect_origin(call, KOPS_TUNE_ON, KOPS_ORIGIN_TUNED); });
    fail_each_in_turn([&](const Shortage& shortage) {
      constexpr int kNeverStruck = 2;
      const int status = start_fork([&] {
        const bool struck = attempt(call, KOPS_TUNE_OFF, shortage);
        // The key is the same, so the shortage has left no wrong idea of the machine.
        expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
        if (!struck && !HasFailure()) std::_Exit(kNeverStruck);
      })();
      EXPECT_TRUE(status == 0 || status == kNeverStruck) << status;
      return status == 0;
    });
  };
  // It writes in several steps, and starts the pool's threads on the way.
  const AttentionSpec padded{.type = Type::f32, .queries = right_padded(130, {130, 20})};
  check(prepare(device(), BackwardSpec{padded}));
  kops_set_num_threads(0);
  check(prepare(device(), tunable_matmul(4)));
}

TEST_P(CpuMemory, WhileTuning) {
  const Call call = prepare(device(), MatmulSpec{.a = {8, 64}, .b = {64, 32}, .beta = 1});
  const fs::path entry = tune_new_entry(call);
  fail_each_in_turn([&](const Shortage& shortage) {
    fs::remove(entry);
    use_directory(directory());
    const bool struck = attempt(call, KOPS_TUNE_ON, shortage);
    expect_right(call, make_exec(KOPS_TUNE_ON));
    // A whole entry or none, and no draft.
    EXPECT_EQ(std::distance(fs::directory_iterator(directory()), {}), fs::exists(entry) ? 1 : 0);
    use_directory(directory());
    expect_origin(call, KOPS_TUNE_CACHED,
                  fs::exists(entry) ? KOPS_ORIGIN_CACHED : KOPS_ORIGIN_DEFAULT);
    return struck;
  });
}

TEST_P(CpuMemory, WhileALayoutIsPlanned) {
  Pattern pattern = random_pattern(16, {2, 9, 9});
  const DLTensor grid{pattern.cells.data(), {kDLCPU, 0}, 3, dlpack_type(Type::u8),
                      pattern.shape.data(), nullptr,     0};
  fail_each_in_turn([&](const Shortage& shortage) {
    kops_layout* layout = nullptr;
    kops_status status = KOPS_OK;
    const bool struck =
        strikes_during(shortage, [&] { status = kops_layout_create(&grid, 16, &layout); });
    if (status != KOPS_OK) expect_no_memory(status);
    kops_layout_info info = KOPS_LAYOUT_INFO_INIT;
    EXPECT_EQ(layout == nullptr, status != KOPS_OK);
    if (kops_layout_describe(layout, &info) == KOPS_OK) {
      EXPECT_EQ(info.blocks, pattern.ones());
    }
    kops_layout_destroy(layout);
    return struck;
  });
}

TEST_P(CpuMemory, WhileTheCacheIsMoved) {
  const fs::path other = directory() / "other";
  fail_each_in_turn([&](const Shortage& shortage) {
    use_directory(directory());
    kops_status status = KOPS_OK;
    const bool struck =
        strikes_during(shortage, [&] { status = kops_set_cache_dir(other.c_str()); });
    if (status != KOPS_OK) expect_no_memory(status);
    const char* now = "";
    EXPECT_EQ(kops_cache_dir(&now), KOPS_OK);
    EXPECT_EQ(now, status == KOPS_OK ? other : directory());
    return struck;
  });
}

TEST_P(CpuMemory, WhenTheSystemRefusesThreads) {
  if (!is_child()) return static_cast<void>(ChildProcess().expect_success());
  const Call call = prepare(device(), MatmulSpec{.a = {200, 200}, .b = {200, 200}});
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  call.reset_outputs();
  const auto before = threads();

  pthread_attr_t usual, impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  call.start(make_exec(KOPS_TUNE_OFF));
  pthread_setattr_default_np(&usual);
  EXPECT_LE(threads(), before);
  EXPECT_EQ(call.faults(), "");

  expect_right(call, make_exec(KOPS_TUNE_OFF));
  EXPECT_GT(threads(), 1) << "the pool did not try again";
}

/// No test fills the GPU, which others may be using. They ask for more than any GPU has instead.
class GpuMemory : public CacheTest {
 protected:
  /// A backward pass with terabytes of workspace. Its tensors lie at addresses that hold nothing,
  /// so the call must fail before it launches.
  static kops_status enormous_call(kops_exec exec) {
    Outline rows(Device::cuda, Type::f32, {1 << 20, 1 << 20, 1, 8});
    Outline sums(Device::cuda, Type::f32, {1 << 20, 1, 1 << 20});
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): each is assigned below
    std::array<DLTensor, 9> tensors{};
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = i == 0 ? *sums.tensor() : *rows.tensor();
      tensors[i].data = &tensors;
      tensors[i].byte_offset = (i + 1) << 50;
    }
    auto& [lse, dout, q, k, v, out, dq, dk, dv] = tensors;
    const Call call{.invoke = [&](const kops_exec* given) {
      return kops_attention_backward(&dout, &q, &k, &v, &out, &lse, nullptr, &dq, &dk, &dv, nullptr,
                                     nullptr, nullptr, given);
    }};
    if (call.dry_run(exec).workspace_size < std::size_t{1} << 42) {
      throw std::runtime_error("the call might find its workspace, and then fault");
    }
    return call.invoke(&exec);
  }
};
KOPS_RUN_ON(GpuMemory, Device::cuda);

TEST_P(GpuMemory, ForAWorkspace) {
  for (const kops_tune_policy policy : {KOPS_TUNE_OFF, KOPS_TUNE_ON}) {
    expect_no_memory(enormous_call(make_exec(policy)));
    EXPECT_TRUE(fs::is_empty(directory()));
    for (const Call& call : calls_with_workspace(device())) {
      expect_right(call, make_exec(KOPS_TUNE_OFF));
    }
  }
}

TEST_P(GpuMemory, UnderACaptureWhichStaysValid) {
  const Call call = prepare(device(), BackwardSpec{{.queries = batched(2, 100)}});
  const auto stream = gpu::make_stream();
  kops_exec exec = make_exec(KOPS_TUNE_OFF);
  exec.stream = stream.get();
  const auto replay = gpu::capture(exec.stream, [&] {
    expect_no_memory(enormous_call(exec));
    call.start(exec);
  });
  call.reset_outputs();
  replay();
  EXPECT_EQ(call.faults(exec.stream), "");
}

class TuningMemory : public CacheTest {};
KOPS_RUN_ON_EACH_DEVICE(TuningMemory);

TEST_P(TuningMemory, AnOutputThatIsMostlyGapsRunsUntunedHuge) {
  MatmulSpec spec{.type = Type::f16, .a = {3, 256}, .b = {256, 192}};
  spec.out_layout = {.far_axis = -2};
  expect_origin(prepare(device(), spec), KOPS_TUNE_ON, KOPS_ORIGIN_DEFAULT);
  EXPECT_TRUE(fs::is_empty(directory()));
}

}  // namespace
}  // namespace kops_test
