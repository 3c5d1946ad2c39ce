// kops_exec: reports, dry runs, forced kernels and the caller's workspace.
#include <set>

#include "calls/add.hpp"
#include "calls/attention.hpp"
#include "calls/samples.hpp"
#include "calls/softmax.hpp"
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

class Exec : public RefusalTest {
 protected:
  kops_status add_with(kops_exec exec) {
    exec.struct_size = sizeof(exec);
    return kops_add(tensor({8}), tensor({8}), tensor({8}), &exec);
  }

  /// Has every later refusal check that the call's outputs are untouched.
  void watch_outputs(const Call& call) {
    for (const Expectation& expectation : call.outputs) {
      keep(expectation.output());
    }
  }
};
KOPS_RUN_ON_EACH_DEVICE(Exec);

TEST_P(Exec, MayBeNull) {
  for (const Call& call : one_call_of_each(device())) {
    call.reset_outputs();
    ASSERT_EQ(call.invoke(nullptr), KOPS_OK) << kops_last_error();
    EXPECT_EQ(call.faults(), "") << call.label;
  }
}

TEST_P(Exec, ADryRunReportsWhatWouldRunAndRunsNothing) {
  for (const Call& call : one_call_of_each(device())) {
    call.reset_outputs();
    const Report planned = call.dry_run(make_exec(KOPS_TUNE_DEFAULT));
    EXPECT_TRUE(call.outputs_untouched()) << call.label;

    const Report done = expect_right(call, make_exec(KOPS_TUNE_DEFAULT));
    EXPECT_EQ(done.kernel, planned.kernel);
    EXPECT_EQ(done.origin, KOPS_ORIGIN_DEFAULT);
    EXPECT_EQ(done.candidates, planned.candidates);
    EXPECT_EQ(done.workspace_size, planned.workspace_size);
    EXPECT_EQ(std::set(done.candidates.begin(), done.candidates.end()).size(),
              done.candidates.size());
  }
}

TEST_P(Exec, ADryRunNeedsNoData) {
  for (const Call& call : one_call_of_each(device())) {
    const Report with_data = call.dry_run(make_exec(KOPS_TUNE_OFF));
    for (const Array& input : call.inputs) {
      input.tensor()->data = nullptr;
    }
    for (const Expectation& expectation : call.outputs) {
      expectation.output().tensor()->data = nullptr;
    }
    EXPECT_EQ(call.dry_run(make_exec(KOPS_TUNE_OFF)).candidates, with_data.candidates);
  }
}

TEST_P(Exec, AnEmptyCallNamesNoKernel) {
  const Report report = expect_right(prepare(device(), AddSpec{.x = {0}}), make_exec(KOPS_TUNE_ON));
  EXPECT_EQ(report.kernel, "");
  EXPECT_EQ(report.workspace_size, 0U);
  EXPECT_TRUE(report.candidates.empty());
}

TEST_P(Exec, ABareKernelNameSelectsItsFirstConfig) {
  for (const Call& call : one_call_of_each(device())) {
    std::set<std::string> seen;
    for (const std::string& candidate : call.dry_run(make_exec(KOPS_TUNE_OFF)).candidates) {
      const std::string kernel = kernel_of(candidate);
      if (!seen.insert(kernel).second) continue;
      const Report report = expect_right(call, make_exec(KOPS_TUNE_ON, kernel.c_str()));
      EXPECT_EQ(report.kernel, candidate);
      EXPECT_EQ(report.origin, KOPS_ORIGIN_FORCED);
    }
  }
}

TEST_P(Exec, AForcedKernelNeverFallsBack) {
  const Call call = prepare(device(), tunable_matmul());
  watch_outputs(call);
  const std::string kernel = kernel_of(call.dry_run(make_exec(KOPS_TUNE_OFF)).kernel);
  const kops_exec unknown_kernel = make_exec(KOPS_TUNE_OFF, "abacus");
  expect_invalid(call.invoke(&unknown_kernel), "kops_matmul: exec.kernel",
                 {"abacus", kernel.c_str()});
  const std::string name = kernel + ":abacus";
  const kops_exec unknown_config = make_exec(KOPS_TUNE_OFF, name.c_str());
  expect_unsupported(call.invoke(&unknown_config), "kops_matmul: exec.kernel", {name.c_str()});
}

TEST_P(Exec, AKernelThatDeclinesSaysWhy) {
  const Layout awkward{.step = 3, .misalignment = 1};
  const std::vector<Call> calls{
      prepare(device(), MatmulSpec{.a = {70, 90}, .b = {90, 80}, .a_layout = awkward}),
      prepare(device(), SoftmaxSpec{.shape = {8, 100}, .x_layout = awkward}),
      prepare(device(), AttentionSpec{.queries = batched(1, 40), .k_layout = awkward}),
  };
  int refusals = 0;
  for (const Call& call : calls) {
    watch_outputs(call);
    const Report report = call.dry_run(make_exec(KOPS_TUNE_OFF));
    for (std::size_t i = 0; i < report.declined.size(); ++i, ++refusals) {
      EXPECT_NE(report.declined_reasons[i], "");
      const kops_exec exec = make_exec(KOPS_TUNE_OFF, report.declined[i].c_str());
      expect_unsupported(call.invoke(&exec), "kops_",
                         {"exec.kernel", exec.kernel, report.declined_reasons[i].c_str()});
    }
  }
  if (refusals == 0 && !on_gpu()) GTEST_SKIP() << "every kernel takes these calls on this CPU";
  EXPECT_GT(refusals, 0);
}

TEST_P(Exec, UnknownFlagsAndPolicies) {
  expect_invalid(add_with({.flags = 64}), "kops_add: exec.flags", {"64"});
  expect_invalid(add_with({.tune = 4}), "kops_add: exec.tune", {"0 to 3", "got 4"});
  expect_invalid(add_with({.tune = -1}), "kops_add: exec.tune", {"0 to 3", "got -1"});
  expect_invalid(add_with({.workspace_size = 100}), "kops_add: exec.workspace", {"100", "NULL"});
}

TEST_P(Exec, AWorkspaceThatIsTooSmall) {
  const std::shared_ptr<std::byte> workspace = allocate(device(), 1);
  int refusals = 0;
  for (const Call& call : calls_with_workspace(device())) {
    watch_outputs(call);
    for (const std::string& candidate : candidates_to_force(call)) {
      kops_exec exec = make_exec(KOPS_TUNE_OFF, candidate.c_str());
      const std::size_t needed = call.dry_run(exec).workspace_size;
      if (needed == 0) continue;
      exec.workspace = workspace.get();
      exec.workspace_size = 1;
      expect_invalid(call.invoke(&exec), "kops_",
                     {"exec.workspace_size", text(needed).c_str(), "got 1"});
      ++refusals;
    }
  }
  if (refusals == 0) GTEST_SKIP() << "no candidate of these calls needs a workspace here";
}

TEST_P(Exec, DeterministicCallsRepeatTheirBits) {
  std::vector<Call> calls = calls_with_workspace(device());
  calls.push_back(prepare(device(), SoftmaxSpec{.shape = {3, 100000}}));
  calls.push_back(prepare(device(), AttentionSpec{.type = Type::bf16,
                                                  .queries = batched(2, on_gpu_else(1024, 200)),
                                                  .heads = 8,
                                                  .kv_heads = 2,
                                                  .head_size = 128,
                                                  .causal = true}));
  kops_exec exec = make_exec(KOPS_TUNE_ON);
  exec.flags = KOPS_DETERMINISTIC;
  for (const Call& call : calls) {
    const std::vector<std::byte> first = call.output_bits(exec);
    for (int repeat = 0; repeat < 3; ++repeat) {
      EXPECT_TRUE(call.output_bits(exec) == first) << call.label;
    }
    EXPECT_EQ(call.faults(), "") << call.label;
  }
}

TEST(PinnedMemory, CountsAsTheCpus) {
  const Call call = prepare(Device::cpu, AddSpec{.x = {100}});
  call.inputs[1].tensor()->device.device_type = kDLCUDAHost;
  check_every_candidate(call);
}

}  // namespace
}  // namespace kops_test
