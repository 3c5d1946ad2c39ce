// Streams and CUDA graphs. A capture fails if a call synchronises, and work that went to any other
// stream is missing from the replay.
#include <future>

#include "calls/attention_backward.hpp"
#include "calls/samples.hpp"
#include "calls/softmax.hpp"
#include "support/allocations.hpp"
#include "support/child_process.hpp"
#include "support/fixture.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

class Graphs : public DeviceTest {
 protected:
  void* stream() {
    if (!stream_) stream_ = gpu::make_stream();
    return stream_.get();
  }

  kops_exec on_stream(kops_tune_policy tune, const char* kernel = nullptr) {
    kops_exec exec = make_exec(tune, kernel);
    exec.stream = stream();
    return exec;
  }

  std::function<void()> capture(const Call& call, const kops_exec& exec, Report* report = nullptr) {
    call.reset_outputs();
    Report made;
    auto replay = gpu::capture(stream(), [&] { made = call.start(exec); });
    EXPECT_TRUE(call.outputs_untouched()) << "ran during capture: " << call.label;
    if (report != nullptr) *report = made;
    return replay;
  }

  static void expect_replay(const Call& call, const std::function<void()>& replay) {
    call.reset_outputs();
    replay();
    EXPECT_EQ(call.faults(), "") << call.label;
  }

 private:
  std::shared_ptr<void> stream_;
};
KOPS_RUN_ON(Graphs, Device::cuda);

TEST_P(Graphs, CallsRunOnASideStream) {
  for (const Call& call : one_call_of_each(device())) {
    expect_right(call, on_stream(KOPS_TUNE_OFF));
  }
}

TEST_P(Graphs, AReplaySeesNewInputs) {
  std::vector<Call> calls = one_call_of_each(device());
  const std::array later_values{one_call_of_each(device(), 1), one_call_of_each(device(), 2)};
  for (std::size_t i = 0; i < calls.size(); ++i) {
    for (const std::string& candidate : candidates_to_force(calls[i])) {
      SCOPED_TRACE(candidate);
      const auto replay = capture(calls[i], on_stream(KOPS_TUNE_OFF, candidate.c_str()));
      for (const std::vector<Call>& later : later_values) {
        calls[i].adopt_values(later[i]);
        expect_replay(calls[i], replay);
      }
    }
  }
}

TEST_P(Graphs, TheRarerLaunchesAreCapturedToo) {
  const AttentionSpec padded{
      .queries = right_padded(70, {70, 9}), .bias = Operand{{70, 70}}, .sinks = Operand{{2}}};
  for (const Call& call : {prepare(device(), SoftmaxSpec{.shape = {64, 33}}),
                           prepare(device(), padded), prepare(device(), backward_of(padded))}) {
    for (const std::string& candidate : candidates_to_force(call)) {
      SCOPED_TRACE(candidate);
      expect_replay(call, capture(call, on_stream(KOPS_TUNE_OFF, candidate.c_str())));
    }
  }
}

TEST_P(Graphs, AReplaySeesNewSequenceLengths) {
  Call call = prepare(device(), AttentionSpec{.queries = packed({10, 10, 380}), .causal = true});
  const auto replay = capture(call, on_stream(KOPS_TUNE_OFF));
  call.adopt_values(
      prepare(device(), AttentionSpec{.queries = packed({200, 0, 195}, 5), .causal = true}));
  expect_replay(call, replay);
}

TEST_P(Graphs, AFirstEverCallUnderCaptureDoesNotTune) {
  if (!is_child()) {
    const ChildProcess child;
    child.expect_success();
    EXPECT_FALSE(std::filesystem::exists(child.home() / ".cache/kops"));
    return;
  }
  for (const Call& call : one_call_of_each(device())) {
    Report report;
    expect_replay(call, capture(call, on_stream(KOPS_TUNE_ON), &report));
    EXPECT_EQ(report.origin, KOPS_ORIGIN_DEFAULT);
    EXPECT_EQ(report.kernel, call.dry_run(make_exec(KOPS_TUNE_OFF)).kernel);
  }
}

TEST_P(Graphs, AWorkspaceOutlivesCallsThatNeedMore) {
  const std::vector<Call> small = calls_with_workspace(device());
  const std::vector<Call> large = calls_with_workspace(device(), 8);
  for (std::size_t i = 0; i < small.size(); ++i) {
    std::vector<std::function<void()>> replays;
    for (const std::string& candidate : candidates_to_force(small[i])) {
      replays.push_back(capture(small[i], on_stream(KOPS_TUNE_OFF, candidate.c_str())));
    }
    for (const std::string& candidate : candidates_to_force(large[i])) {
      expect_right(large[i], on_stream(KOPS_TUNE_OFF, candidate.c_str()));
    }
    for (const auto& replay : replays) {
      expect_replay(small[i], replay);
    }
  }
}

TEST_P(Graphs, ALayoutFirstUsedUnderCaptureMayBeDestroyedBeforeTheReplay) {
  for (Call& call : one_sparse_call_of_each(device())) {
    const auto replay = capture(call, on_stream(KOPS_TUNE_OFF));
    call.invoke = nullptr;
    // A plan of about the same size would take the memory of one that had been freed.
    const LayoutHandle other = create_layout(random_pattern(16, {2, 6, 6}, 0.7, 1));
    const DLDevice place{kDLCUDA, 0};
    ASSERT_EQ(kops_layout_prepare(other.get(), &place), KOPS_OK) << kops_last_error();
    expect_replay(call, replay);
    expect_replay(call, replay);
  }
}

TEST_P(Graphs, ALayoutMayBePreparedAndDestroyedDuringACapture) {
  for (const bool blocking : {false, true}) {
    const std::shared_ptr<void> captured = gpu::make_stream(blocking);
    const auto use_a_layout = [] {
      const LayoutHandle layout = create_layout(random_pattern(16, {6, 6}));
      const DLDevice place{kDLCUDA, 0};
      EXPECT_EQ(kops_layout_prepare(layout.get(), &place), KOPS_OK) << kops_last_error();
    };
    EXPECT_NO_THROW(gpu::capture(captured.get(), use_a_layout));
  }
}

TEST_P(Graphs, PlansDoNotPileUpWhenEveryLayoutIsFirstUsedUnderCapture) {
  constexpr int kRounds = 100;
  const auto run_rounds = [&](bool destroy_during_capture) {
    const AttentionSpec spec{.queries = batched(1, 64), .pattern = global_pattern(16, {4, 4})};
    for (int round = 0; round < kRounds; ++round) {
      Call call = prepare(device(), spec);
      const auto replay = gpu::capture(stream(), [&] {
        call.start(on_stream(KOPS_TUNE_OFF));
        if (destroy_during_capture) call.invoke = nullptr;
      });
      call.invoke = nullptr;
      expect_replay(call, replay);
    }
  };
  for (const bool destroy_during_capture : {false, true}) {
    const std::int64_t before = live_allocations();
    // What a thread remembers of its calls ends with it.
    std::async(std::launch::async, run_rounds, destroy_during_capture).get();
    // A plan that is kept has its records on the host, and those can be counted.
    EXPECT_LT(live_allocations() - before, kRounds);
  }
}

TEST_P(Graphs, ALayoutMayBeDestroyedWithWorkEnqueued) {
  for (Call& call : one_sparse_call_of_each(device())) {
    call.reset_outputs();
    for (int repeat = 0; repeat < 20; ++repeat) {
      call.start(on_stream(KOPS_TUNE_OFF));
    }
    call.invoke = nullptr;
    EXPECT_EQ(call.faults(stream()), "") << call.label;
  }
}

TEST_P(Graphs, EveryReplayMergesThePiecesOfLongLinesAfresh) {
  const AttentionSpec spec{.queries = batched(1, 2112), .pattern = global_pattern(16, {132, 132})};
  for (const Call& call : {prepare(device(), spec), prepare(device(), BackwardSpec{spec})}) {
    for (const std::string& candidate : candidates_to_force(call)) {
      SCOPED_TRACE(candidate);
      const auto replay = capture(call, on_stream(KOPS_TUNE_OFF, candidate.c_str()));
      expect_replay(call, replay);
      expect_replay(call, replay);
    }
  }
}

TEST_P(Graphs, AFailedLaunchReachesTheCaller) {
  // CUDA refuses work on the legacy stream while a stream that it would wait for is being captured.
  const std::shared_ptr<void> blocking = gpu::make_stream(true);
  for (const Call& call : one_call_of_each(device())) {
    for (const std::string& candidate : candidates_to_force(call)) {
      kops_exec exec = make_exec(KOPS_TUNE_OFF, candidate.c_str());
      exec.workspace_size = expect_right(call, exec).workspace_size;
      const auto workspace = allocate(device(), static_cast<std::int64_t>(exec.workspace_size) + 1);
      exec.workspace = workspace.get();
      kops_status status = KOPS_OK;
      try {
        gpu::capture(blocking.get(), [&] { status = call.invoke(&exec); });
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
        // The refusal spoils the capture too.
      }
      EXPECT_EQ(status, KOPS_ERR_DEVICE) << candidate << " " << call.label;
      expect_right(call, exec);
    }
  }
}

TEST_P(Graphs, CheckingIndicesIsRefusedAndTheCaptureSurvives) {
  const Call call = prepare(device(), AttentionSpec{.queries = packed({30, 9})});
  const kops_exec plain = on_stream(KOPS_TUNE_OFF);
  kops_exec checked = plain;
  checked.flags = KOPS_CHECK_INDICES;
  const auto replay = gpu::capture(stream(), [&] {
    EXPECT_EQ(call.invoke(&checked), KOPS_ERR_UNSUPPORTED);
    EXPECT_NE(std::string(kops_last_error()).find("capture"), std::string::npos);
    call.start(plain);
  });
  expect_replay(call, replay);
  expect_right(call, checked);
}

}  // namespace
}  // namespace kops_test
