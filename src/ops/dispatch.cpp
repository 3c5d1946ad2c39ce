#include "ops/dispatch.hpp"

#include <algorithm>
#include <memory>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/sized_struct.hpp"
#include "ops/report.hpp"
#include "tune/plans.hpp"
#include "tune/policy.hpp"

namespace kops::ops {
namespace {

/// What a caller must supply, so that any alignment will do.
std::size_t padded_workspace_size(const tune::Candidate& candidate) {
  const std::size_t size = candidate.config.workspace_size;
  return size == 0 ? 0 : size + kWorkspaceAlignment;
}

bool is_forced(const kops_exec& exec) {
  return exec.kernel != nullptr && *exec.kernel != '\0';
}

const tune::Plan& plan_for(Call& call, const KernelSearch& search) {
  const kops_exec& exec = call.exec();
  const kops_tune_policy policy = tune::effective_policy(exec, search.device());
  call.note(policy);
  if (is_forced(exec)) {
    for (const char letter : std::string_view(exec.kernel)) {
      call.note(letter);
    }
  }
  if (const tune::Plan* known = tune::find_plan(call.signature())) return *known;

  // A plan that was tuned is not served again: storing its choice has outdated every plan.
  tune::Plan plan = is_forced(exec) ? tune::Plan{search.force(exec.kernel), KOPS_ORIGIN_FORCED}
                                    : tune::choose(search, policy);
  if (logging()) log_line(search.key(tune::Sizes::exact), " -> ", plan.candidate.name);
  return tune::remember_plan(call.signature(), std::move(plan));
}

void launch(const kops_exec& exec, const KernelSearch& search, const tune::Candidate& candidate) {
  const std::size_t size = candidate.config.workspace_size;
  if (exec.workspace == nullptr || size == 0) {
    search.launch(candidate, make_buffer(search.device(), size).get());
    return;
  }
  void* workspace = exec.workspace;
  std::size_t available = exec.workspace_size;
  if (std::align(kWorkspaceAlignment, size, workspace, available) == nullptr) {
    invalid("exec.workspace_size: expected ", padded_workspace_size(candidate), " bytes for ",
            candidate.name, ", got ", exec.workspace_size);
  }
  search.launch(candidate, static_cast<std::byte*>(workspace));
}

Report make_report(const Call& call, const KernelSearch& search, const tune::Plan& plan) {
  Report report{plan, padded_workspace_size(plan.candidate), search.candidates(),
                search.refusals()};
  // The real call will tune, and any candidate may win.
  if (call.has(KOPS_DRY_RUN) && plan.origin == KOPS_ORIGIN_DEFAULT &&
      tune::wants_tuning(call.exec())) {
    for (const tune::Candidate& candidate : report.candidates) {
      report.workspace_size = std::max(report.workspace_size, padded_workspace_size(candidate));
    }
  }
  return report;
}

}  // namespace

void dispatch(Call& call, const KernelSearch& search) {
  const tune::Plan& plan = plan_for(call, search);
  // The report is made first, so that no call fails after it has written its results.
  kops_report* const report = call.exec().report;
  const kops_report* const filled =
      report != nullptr ? &keep_report(make_report(call, search, plan)) : nullptr;
  if (!call.has(KOPS_DRY_RUN)) launch(call.exec(), search, plan.candidate);
  if (report != nullptr) write_struct(*report, *filled);
}

void dispatch_nothing(const Call& call) {
  if (call.exec().report != nullptr) write_struct(*call.exec().report, keep_report({}));
}

}  // namespace kops::ops
