// The storage behind a kops_report, which belongs to the calling thread.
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

/// Replaces this thread's last report, and gives its form for the caller.
const kops_report& keep_report(Report report);

}  // namespace kops::ops
