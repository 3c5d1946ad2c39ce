#include "ops/report.hpp"

#include <utility>

#include "core/per_thread.hpp"

namespace kops::ops {
namespace {

struct KeptReport {
  Report report;
  std::vector<const char*> candidates, declined, reasons;
  kops_report for_caller{};
};

}  // namespace

const kops_report& keep_report(Report report) {
  auto& kept = per_thread<KeptReport>();
  kept = {std::move(report), {}, {}, {}, {}};
  for (const tune::Candidate& candidate : kept.report.candidates) {
    kept.candidates.push_back(candidate.name.c_str());
  }
  for (const auto& [kernel, reason] : kept.report.refusals) {
    kept.declined.push_back(kernel);
    kept.reasons.push_back(reason);
  }

  kept.for_caller = {
      .struct_size = sizeof(kops_report),
      .kernel = kept.report.plan.candidate.name.c_str(),
      .origin = kept.report.plan.origin,
      .workspace_size = kept.report.workspace_size,
      .candidates = kept.candidates.data(),
      .candidate_count = kept.candidates.size(),
      .declined = kept.declined.data(),
      .declined_reasons = kept.reasons.data(),
      .declined_count = kept.declined.size(),
  };
  return kept.for_caller;
}

}  // namespace kops::ops
