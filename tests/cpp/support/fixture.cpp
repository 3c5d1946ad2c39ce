#include "support/fixture.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include "support/child_process.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

/// One broken kernel fails hundreds of cases, and the first few say enough.
void fail(const Call& call, std::string_view kernel, const std::string& problem) {
  constexpr int kMostDetailed = 4;
  constexpr int kMostListed = 12;
  const int failures =
      testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
  if (failures < kMostDetailed || gpu::lost()) {
    ADD_FAILURE_AT(nullptr, -1) << "<" << kernel << "> " << call.label << problem;
  } else if (failures < kMostListed) {
    ADD_FAILURE_AT(nullptr, -1) << "<" << kernel << "> " << call.label
                                << problem.substr(0, problem.find('\n', 1));
  } else if (failures == kMostListed) {
    ADD_FAILURE_AT(nullptr, -1) << "further failures of this test are not shown";
  }
}

void expect_fast_kernel_first(const Call& call, const Report& report) {
  if (call.fast_kernel.empty() || call.device != Device::cuda || !gpu::is_hopper()) return;
  if (report.kernel.substr(0, report.kernel.find(':')) == call.fast_kernel) return;
  std::string problem = "\n  " + call.fast_kernel + " should come first";
  for (std::size_t i = 0; i < report.declined.size(); ++i) {
    problem += "; " + report.declined[i] + " declined: " + report.declined_reasons[i];
  }
  fail(call, report.kernel, problem);
}

/// Gives the candidate exactly the workspace that it asks for: dirty, unaligned and fenced.
void check_candidate(const Call& call, const std::string& candidate) {
  kops_exec exec = make_exec(KOPS_TUNE_OFF, candidate.c_str());
  exec.workspace_size = call.dry_run(exec).workspace_size;
  constexpr std::int64_t kFence = 259;
  constexpr std::byte kDirt{0xff};
  const auto size = static_cast<std::int64_t>(exec.workspace_size);
  std::optional<Buffer> workspace;
  if (size > 0) {
    workspace.emplace(call.device, std::vector<Buffer::Span>{{0, size + 2 * kFence}}, kDirt);
    workspace->upload();
    exec.workspace = workspace->live() + kFence;
  }

  const Report report = expect_right(call, exec);
  if (report.kernel.empty()) return;
  if (report.kernel != candidate || report.origin != KOPS_ORIGIN_FORCED) {
    fail(call, candidate, text("\n  the report names ", report.kernel, ", origin ", report.origin));
  }
  if (workspace) {
    workspace->download();
    std::fill_n(workspace->after() + kFence, size, kDirt);
    if (workspace->first_change()) fail(call, candidate, "\n  wrote outside its workspace");
  }
}

void expect_inputs_unchanged(const Call& call) {
  for (const Array& input : call.inputs) {
    if (&input.buffer() == &call.outputs.front().output().buffer()) continue;
    input.buffer().download();
    if (input.buffer().first_change()) {
      fail(call, "some candidate", "\n  changed the input " + input.description());
    }
  }
}

}  // namespace

Report expect_right(const Call& call, const kops_exec& exec) {
  Report report;
  try {
    call.reset_outputs();
    report = call.start(exec);
    const std::string faults = call.faults(exec.stream);
    if (!faults.empty()) fail(call, report.kernel, faults);
  } catch (const std::runtime_error& error) {
    fail(call, exec.kernel != nullptr ? exec.kernel : report.kernel, text("\n  ", error.what()));
    if (gpu::lost()) throw;
  }
  return report;
}

void check_every_candidate(const Call& call) {
  const kops_exec by_default = make_exec(KOPS_TUNE_OFF);
  Report report;
  try {
    report = call.dry_run(by_default);
  } catch (const std::runtime_error& error) {
    return fail(call, "dry run", text("\n  ", error.what()));
  }
  if (report.kernel != (report.candidates.empty() ? "" : report.candidates.front())) {
    fail(call, report.kernel, "\n  is not the first candidate");
  }
  expect_fast_kernel_first(call, report);

  // Last first: should a fast kernel bring the GPU down, the generic one has had its say.
  std::for_each(report.candidates.rbegin(), report.candidates.rend(),
                [&](const std::string& candidate) { check_candidate(call, candidate); });
  // Only a workspace of the library's own makes the default run differ from the first candidate's.
  if (report.candidates.empty() || report.workspace_size > 0) expect_right(call, by_default);
  expect_inputs_unchanged(call);
}

void DeviceTest::SetUp() {
  // Looking for the GPU starts CUDA, which a child may have to avoid. Its parent has looked.
  if (!on_gpu() || is_child() || gpu::absence().empty()) return;
  const char* required = std::getenv("KOPS_TEST_REQUIRE_GPU");
  if (required != nullptr && std::string_view(required) == "1") FAIL() << gpu::absence();
  GTEST_SKIP() << gpu::absence();
}

void PrintTo(Device device, std::ostream* stream) {
  *stream << (device == Device::cuda ? "cuda" : "cpu");
}

}  // namespace kops_test
