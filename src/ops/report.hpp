// Fills a caller's kops_report from storage that belongs to the calling thread.
#pragma once

#include <kops/kops.h>

#include <cstddef>
#include <vector>

#include "ops/kernel_search.hpp"
#include "tune/plans.hpp"

namespace kops::ops {

struct Report {
  tune::Plan plan;
  std::size_t workspace_size = 0;
  std::vector<tune::Candidate> candidates;
  std::vector<Refusal> refusals;
};

void publish(Report report, kops_report& destination);

}  // namespace kops::ops
