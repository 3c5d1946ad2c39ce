#include "ops/report.hpp"

#include <algorithm>
#include <cstring>

#include "core/per_thread.hpp"

namespace kops::ops {
namespace {

struct Published {
  Report report;
  std::vector<const char*> candidates, declined, reasons;
};

}  // namespace

void publish(Report report, kops_report& destination) {
  auto& kept = per_thread<Published>();
  kept = {std::move(report), {}, {}, {}};
  for (const tune::Candidate& candidate : kept.report.candidates) {
    kept.candidates.push_back(candidate.name.c_str());
  }
  for (const auto& [kernel, reason] : kept.report.refusals) {
    kept.declined.push_back(kernel);
    kept.reasons.push_back(reason);
  }

  const kops_report filled{
      .struct_size = destination.struct_size,
      .kernel = kept.report.plan.candidate.name.c_str(),
      .origin = kept.report.plan.origin,
      .workspace_size = kept.report.workspace_size,
      .candidates = kept.candidates.data(),
      .candidate_count = kept.candidates.size(),
      .declined = kept.declined.data(),
      .declined_reasons = kept.reasons.data(),
      .declined_count = kept.declined.size(),
  };
  std::memcpy(&destination, &filled, std::min(filled.struct_size, sizeof(filled)));
}

}  // namespace kops::ops
