#include "trial.hpp"

#include "oracle.hpp"
#include "support/files.hpp"

namespace kops_fuzz {

Outcome try_as_given(Arguments& args, const Call& call, const kops_exec* exec, bool dry) {
  Outcome outcome;
  args.memory.remember();
  outcome.status = checked_status(call.function, [&] { return call.invoke(exec); });
  require(outcome.status != KOPS_ERR_NO_MEMORY || !args.backed(),
          "a small call needs little memory");
  if (outcome.status == KOPS_OK && !dry) {
    for (const DLTensor* output : args.outputs()) {
      outcome.results.push_back(args.memory.take_result(*output));
    }
  }
  require(args.memory.is_unchanged(), outcome.status == KOPS_OK
                                          ? "a call writes nothing but its results"
                                          : "a refused call writes nothing");
  return outcome;
}

Outcome try_with_report(Arguments& args, const Call& call, kops_exec exec) {
  kops_report report = KOPS_REPORT_INIT;
  exec.struct_size = sizeof(exec);
  exec.report = &report;
  Outcome outcome = try_as_given(args, call, &exec, (exec.flags & KOPS_DRY_RUN) != 0);
  require((report.kernel != nullptr) == (outcome.status == KOPS_OK), "only success is reported");
  if (outcome.status != KOPS_OK) return outcome;

  outcome.kernel = report.kernel;
  outcome.origin = report.origin;
  outcome.workspace_size = report.workspace_size;
  outcome.candidates.assign(report.candidates, report.candidates + report.candidate_count);
  require(outcome.kernel.empty() ? outcome.candidates.empty()
                                 : std::ranges::count(outcome.candidates, outcome.kernel) == 1,
          "the chosen kernel is one of the candidates, whose names differ");
  require(outcome.workspace_size <= std::numeric_limits<std::int64_t>::max(),
          "the workspace size has not wrapped around");
  for (std::size_t i = 0; i < report.declined_count; ++i) {
    require(*report.declined[i] != '\0' && *report.declined_reasons[i] != '\0',
            "a kernel that declines says why");
  }
  return outcome;
}

const std::filesystem::path& use_empty_cache() {
  static const kops_test::ScratchDirectory directory;
  for (const std::filesystem::path& entry : kops_test::entries_in(directory.path())) {
    std::filesystem::remove(entry);
  }
  require(kops_set_cache_dir(directory.path().c_str()) == KOPS_OK, "a directory can be set");
  return directory.path();
}

}  // namespace kops_fuzz
