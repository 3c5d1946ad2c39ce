// The CPU's threads: how many there are, what they do when idle, and that results ignore them.
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <thread>

#include "calls/add.hpp"
#include "calls/attention_backward.hpp"
#include "calls/merge.hpp"
#include "calls/samples.hpp"
#include "calls/softmax.hpp"
#include "calls/sparse_matmul.hpp"
#include "calls/sparse_softmax.hpp"
#include "cpu/cgroup.hpp"
#include "support/cache_fixture.hpp"
#include "support/child_process.hpp"

namespace kops_test {
namespace {

std::int64_t thread_count() {
  std::int64_t count = -1;
  EXPECT_EQ(kops_num_threads(&count), KOPS_OK) << kops_last_error();
  return count;
}

void use_threads(std::int64_t count) {
  ASSERT_EQ(kops_set_num_threads(count), KOPS_OK) << kops_last_error();
}

std::vector<pid_t> pool_threads() {
  std::vector<pid_t> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (read_file(task.path() / "comm") != "kops\n") continue;
    threads.push_back(std::stoi(task.path().filename()));
  }
  return threads;
}

/// The scheduler's letter for each of the pool's threads: S for one that sleeps.
std::string pool_states() {
  std::string states;
  for (const pid_t thread : pool_threads()) {
    const std::string stat = read_file(text("/proc/self/task/", thread, "/stat"));
    states += stat.at(stat.rfind(')') + 2);
  }
  return states;
}

int processors_of(pid_t thread) {
  cpu_set_t mask{};
  EXPECT_EQ(sched_getaffinity(thread, sizeof(mask), &mask), 0);
  return CPU_COUNT(&mask);
}

std::int64_t usable_processors() {
  const std::int64_t in_mask = processors_of(getpid());
  return std::min(in_mask, kops::cpu::processors_in_cgroups().value_or(in_mask));
}

void pin_this_thread() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
}

/// The deadline only turns a hang into a failure.
void expect_sleeping_threads(std::size_t count) {
  const std::string asleep(count, 'S');
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (pool_states() != asleep && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(pool_states(), asleep);
}

/// Has work for seven threads.
Call large_product() {
  return prepare(Device::cpu, MatmulSpec{.a = {700, 300}, .b = {300, 500}, .row_sampling = 50});
}

/// Every operation, at sizes that are shared out, and with few results of long sums: the shapes
/// that tempt a kernel to split a sum among its threads.
std::vector<Call> large_calls() {
  using enum Type;
  std::vector<Call> calls{large_product()};
  const auto add = [&](const auto& spec) { calls.push_back(prepare(Device::cpu, spec)); };
  for (const Type type : {f32, bf16}) {
    add(MatmulSpec{.type = type, .a = {1, 2100}, .b = {2100, 530}});
    add(MatmulSpec{.type = type, .a = {13, 1100}, .b = {1100, 330}});
    add(MatmulSpec{.type = type, .a = {70, 2500}, .b = {2500, 70}, .row_sampling = 10});
  }
  add(AddSpec{.x = {300, 1000}});
  for (const Shape& shape : {Shape{130, 1000}, Shape{2, 70000}}) {
    add(SoftmaxSpec{.shape = shape});
    add(SoftmaxBackwardSpec{{.shape = shape}});
  }
  const AttentionSpec causal{
      .type = f32, .queries = batched(1, 300), .kv_heads = 1, .causal = true};
  const AttentionSpec decode{.type = f32, .queries = batched(1, 1), .keys = batched(1, 5000)};
  const Pattern pattern = random_pattern(16, {2, 20, 20});
  const AttentionSpec sparse{.type = f32, .queries = batched(1, 320), .pattern = pattern};
  for (const AttentionSpec& spec : {causal, decode, sparse}) {
    add(spec);
    add(BackwardSpec{spec});
  }
  add(MergeSpec{.shape = {2, 100, 8, 64}});
  for (const Product product : kProducts) {
    add(SparseMatmulSpec{.product = product, .type = f32, .pattern = pattern, .extent = 70});
  }
  add(SparseSoftmaxSpec{.type = f32, .pattern = pattern});
  add(SparseSoftmaxBackwardSpec{{.type = f32, .pattern = pattern}});
  return calls;
}

class Threads : public CacheTest {
 protected:
  ~Threads() override { kops_set_num_threads(0); }

  /// Runs the test again in a fresh process, unless this is one. Returns whether it did.
  static bool ran_in_child(std::vector<std::string> settings = {}) {
    if (!is_child()) ChildProcess(std::move(settings)).expect_success();
    return !is_child();
  }
};
KOPS_RUN_ON(Threads, Device::cpu);

TEST_P(Threads, TheDefaultFollowsTheAffinityMask) {
  if (ran_in_child()) return;
  EXPECT_EQ(thread_count(), usable_processors());
  expect_success_in_fork([] {
    pin_this_thread();
    EXPECT_EQ(thread_count(), 1);
  });
}

TEST_P(Threads, APinnedCallerDoesNotConfineThePool) {
  if (ran_in_child()) return;
  std::thread([] {
    pin_this_thread();
    EXPECT_EQ(thread_count(), usable_processors());
    use_threads(3);
    expect_right(large_product(), make_exec(KOPS_TUNE_OFF));
  }).join();
  expect_sleeping_threads(2);
  for (const pid_t thread : pool_threads()) {
    EXPECT_EQ(processors_of(thread), processors_of(getpid()));
  }
}

TEST_P(Threads, TheSetterOverridesTheVariableUntilZero) {
  if (ran_in_child({"KOPS_NUM_THREADS=5"})) return;
  EXPECT_EQ(thread_count(), 5);
  use_threads(4096);
  EXPECT_EQ(thread_count(), 4096);
  use_threads(0);
  EXPECT_EQ(thread_count(), 5);
}

TEST_P(Threads, ABadVariableIsAnError) {
  if (!is_child()) {
    for (const char* value :
         {"0", "-2", "4097", "two", "2x", "1.5", " 2", "99999999999999999999"}) {
      ChildProcess({text("KOPS_NUM_THREADS=", value)}).expect_success();
    }
    return;
  }
  const std::string cause = text("KOPS_NUM_THREADS: expected a whole number from 1 to 4096, got \"",
                                 std::getenv("KOPS_NUM_THREADS"), "\"");
  const Call call = prepare(device(), AddSpec{.x = {10}});
  call.reset_outputs();
  EXPECT_EQ(call.invoke(nullptr), KOPS_ERR_INVALID);
  EXPECT_EQ(kops_last_error(), "kops_add: " + cause);
  EXPECT_TRUE(call.outputs_untouched());
  std::int64_t count = 0;
  EXPECT_EQ(kops_num_threads(&count), KOPS_ERR_INVALID);
  EXPECT_EQ(kops_last_error(), "kops_num_threads: " + cause);
  use_threads(2);
  expect_right(call, make_exec(KOPS_TUNE_OFF));
}

TEST_P(Threads, ABadCountChangesNothing) {
  use_threads(3);
  for (const std::int64_t count : Shape{-1, 4097, (std::int64_t{1} << 32) + 1}) {
    EXPECT_EQ(kops_set_num_threads(count), KOPS_ERR_INVALID);
    EXPECT_EQ(
        kops_last_error(),
        text("kops_set_num_threads: count: expected 1 to 4096, or 0 for the default, got ", count));
  }
  EXPECT_EQ(kops_num_threads(nullptr), KOPS_ERR_INVALID);
  EXPECT_EQ(thread_count(), 3);
}

TEST_P(Threads, TheyStartOnNeedAndSleepWhenIdle) {
  if (ran_in_child()) return;
  const Call call = large_product();
  for (const int count : {1, 3, 7}) {
    use_threads(count);
    expect_right(call, make_exec(KOPS_TUNE_OFF));
    expect_sleeping_threads(count - 1);
  }
}

TEST_P(Threads, AForkedChildKeepsTheCountAndStartsItsOwn) {
  if (ran_in_child()) return;
  const Call call = large_product();
  use_threads(3);
  expect_right(call, make_exec(KOPS_TUNE_OFF));
  expect_success_in_fork([&] {
    EXPECT_EQ(thread_count(), 3);
    expect_right(call, make_exec(KOPS_TUNE_OFF));
    expect_sleeping_threads(2);
  });
}

TEST_P(Threads, PlansFollowTheCount) {
  const Call call = large_product();
  const auto workspace_with = [&](int count) {
    use_threads(count);
    return call.dry_run(make_exec(KOPS_TUNE_OFF)).workspace_size;
  };
  const std::size_t alone = workspace_with(1);
  EXPECT_NE(workspace_with(7), alone);
  EXPECT_EQ(workspace_with(1), alone);
}

TEST_P(Threads, EachCountIsTunedApart) {
  const Call call = prepare(device(), tunable_matmul());
  for (const kops_origin origin : {KOPS_ORIGIN_TUNED, KOPS_ORIGIN_CACHED}) {
    for (const int count : {2, 3}) {
      use_threads(count);
      expect_origin(call, KOPS_TUNE_ON, origin);
    }
  }
  EXPECT_EQ(entries_in(directory()).size(), 2U);
}

TEST_P(Threads, TheCountMayChangeDuringCalls) {
  constexpr int kCallers = 3;
  std::atomic<int> finished = 0;
  std::array<std::jthread, kCallers> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      const Call call = large_product();
      for (int repeat = 0; repeat < 5; ++repeat) {
        expect_right(call, make_exec(KOPS_TUNE_OFF));
      }
      ++finished;
    });
  }
  for (int step = 0; finished < kCallers; ++step) {
    use_threads(step % 8);
    std::this_thread::yield();
  }
}

TEST_P(Threads, ThePoolRoundsLikeItsCaller) {
  const Call call = prepare(device(), AddSpec{.type = Type::f32, .x = {2000, 1000}});
  const auto bits_with = [&](int count, int rounding) {
    use_threads(count);
    std::fesetround(rounding);
    const std::vector<std::byte> bits = call.output_bits(make_exec(KOPS_TUNE_OFF));
    std::fesetround(FE_TONEAREST);
    return bits;
  };
  const std::vector<std::byte> nearest = bits_with(7, FE_TONEAREST);
  const std::vector<std::byte> upward = bits_with(7, FE_UPWARD);
  EXPECT_FALSE(upward == nearest);
  EXPECT_TRUE(upward == bits_with(1, FE_UPWARD));
}

TEST_P(Threads, LargeCallsAreRightOnTheDefaultCount) {
  for (const Call& call : large_calls()) {
    check_every_candidate(call);
  }
}

TEST_P(Threads, DeterministicResultsDoNotDependOnTheCount) {
  const kops_exec exec = make_exec(KOPS_TUNE_OFF, nullptr, KOPS_DETERMINISTIC);
  for (const Call& call : large_calls()) {
    use_threads(1);
    const std::vector<std::byte> alone = call.output_bits(exec);
    EXPECT_EQ(call.faults(), "") << call.label;
    for (const int count : {2, 7, 64}) {
      use_threads(count);
      EXPECT_TRUE(call.output_bits(exec) == alone) << count << " threads: " << call.label;
    }
  }
}

}  // namespace
}  // namespace kops_test
