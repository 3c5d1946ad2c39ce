#include "support/fixture.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string_view>

#include "support/child_process.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

/// How often the kernel has failed in the current test before now.
int count_failure(const std::string& kernel) {
  static std::mutex mutex;
  static std::map<std::pair<const testing::TestInfo*, std::string>, int> failures;
  const std::scoped_lock lock(mutex);
  return failures[{testing::UnitTest::GetInstance()->current_test_info(), kernel}]++;
}

/// Leaves out the lines that are indented further, which list single elements.
std::string without_elements(std::string problem) {
  for (std::size_t at = 0; (at = problem.find("\n    ", at)) != std::string::npos;) {
    problem.erase(at, problem.find('\n', at + 1) - at);
  }
  return problem;
}

/// One broken kernel fails hundreds of cases. Its first few say enough, and leave room for others'.
void fail(const Call& call, const std::string& candidate, const std::string& problem) {
  constexpr int kMostDetailed = 2;
  constexpr int kMostListed = 6;
  const int failures = count_failure(kernel_of(candidate));
  if (failures < kMostDetailed || gpu::lost()) {
    ADD_FAILURE_AT(nullptr, -1) << "<" << candidate << "> " << call.label << problem;
  } else if (failures < kMostListed) {
    ADD_FAILURE_AT(nullptr, -1) << "<" << candidate << "> " << call.label
                                << without_elements(problem);
  } else if (failures == kMostListed) {
    ADD_FAILURE_AT(nullptr, -1) << "<" << kernel_of(candidate) << "> fails further cases";
  }
}

bool is_selected(const std::string& candidate) {
  const char* names = std::getenv("KOPS_TEST_KERNELS");
  if (names == nullptr || *names == '\0') return true;
  return text(",", names, ",").find("," + kernel_of(candidate) + ",") != std::string::npos;
}

void expect_fast_kernels(const Call& call, const Report& report) {
  if (call.device != Device::cuda || !gpu::has_fast_kernels()) return;
  const std::string first = kernel_of(report.kernel);
  std::string problem;
  if (!call.fast_kernel.empty() && gpu::is_hopper() && first != call.fast_kernel &&
      std::ranges::count(call.other_fast_kernels, first) == 0) {
    problem += "\n  " + call.fast_kernel + " should come first, not " + first;
  }
  if (const std::string& kernel = call.tensor_core_kernel; !kernel.empty()) {
    if (first == "generic" || std::ranges::count(report.candidates, kernel, kernel_of) == 0) {
      problem += "\n  " + kernel + " should be a candidate, ahead of generic";
    }
  }
  if (const std::string& kernel = call.hopper_kernel;
      !kernel.empty() && gpu::is_hopper() &&
      std::ranges::count(report.candidates, kernel, kernel_of) == 0) {
    problem += "\n  " + kernel + " should be a candidate";
  }
  if (call.beats_generic && first == "generic" && !lacks_cublaslt(report)) {
    problem += "\n  generic should not come first";
  }
  if (problem.empty()) return;
  for (std::size_t i = 0; i < report.declined.size(); ++i) {
    problem += "; " + report.declined[i] + " declined: " + report.declined_reasons[i];
  }
  fail(call, "choice", problem);
}

/// Gives the candidate exactly the workspace that it asks for: dirty, unaligned and fenced.
void check_candidate(const Call& call, const std::string& candidate, std::uint32_t flags) {
  kops_exec exec = make_exec(KOPS_TUNE_OFF, candidate.c_str(), flags);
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
    const auto in_place = [&](const Expectation& expectation) {
      return &expectation.output().buffer() == &input.buffer();
    };
    if (std::ranges::any_of(call.outputs, in_place)) continue;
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

void run_most_general(const Call& call) {
  const Report report = call.dry_run(make_exec(KOPS_TUNE_OFF));
  expect_right(call, make_exec(KOPS_TUNE_OFF, report.candidates.back().c_str()));
}

bool lacks_cublaslt(const Report& report) {
  return std::ranges::count(report.declined_reasons, "libcublasLt was not found") > 0;
}

std::string kernel_of(const std::string& candidate) {
  return candidate.substr(0, candidate.find(':'));
}

std::vector<std::string> candidates_to_force(const Call& call, std::uint32_t flags) {
  std::vector<std::string> names =
      call.dry_run(make_exec(KOPS_TUNE_OFF, nullptr, flags)).candidates;
  std::erase_if(names, std::not_fn(is_selected));
  std::ranges::reverse(names);
  return names;
}

Report check_every_candidate(const Call& call, std::uint32_t flags) {
  const kops_exec by_default = make_exec(KOPS_TUNE_OFF, nullptr, flags);
  Report report;
  try {
    report = call.dry_run(by_default);
  } catch (const std::runtime_error& error) {
    fail(call, "dry run", text("\n  ", error.what()));
    return report;
  }
  if (report.kernel != (report.candidates.empty() ? "" : report.candidates.front())) {
    fail(call, report.kernel, "\n  is not the first candidate");
  }
  expect_fast_kernels(call, report);

  for (const std::string& candidate : candidates_to_force(call, flags)) {
    check_candidate(call, candidate, flags);
  }
  // Only a workspace of the library's own makes the default run differ from the first candidate's.
  if (report.candidates.empty() || (report.workspace_size > 0 && is_selected(report.kernel))) {
    expect_right(call, by_default);
  }
  expect_inputs_unchanged(call);
  return report;
}

void expect_same_bits_in_any_workspace(const Call& call, std::uint32_t flags) {
  for (const std::string& candidate : candidates_to_force(call, flags)) {
    kops_exec exec = make_exec(KOPS_TUNE_OFF, candidate.c_str(), flags);
    const std::vector<std::byte> expected = call.output_bits(exec);
    exec.workspace_size = call.dry_run(exec).workspace_size;
    for (const std::byte filler : {std::byte{0}, std::byte{0xff}}) {
      const Buffer workspace(call.device, {{0, static_cast<std::int64_t>(exec.workspace_size) + 1}},
                             filler);
      workspace.upload();
      exec.workspace = workspace.live();
      if (call.output_bits(exec) != expected) fail(call, candidate, "\n  gave different bits");
    }
  }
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
