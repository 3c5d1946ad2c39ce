// The hot path's memory: which candidate served a call with this very signature.
// Each thread has its own bounded map, so a repeated call takes no lock.
#pragma once

#include <kops/kops.h>

#include <cstdint>
#include <vector>

#include "tune/search.hpp"

namespace kops::tune {

/// Everything about a call that the choice of kernel may depend on.
using Signature = std::vector<std::int64_t>;

struct Plan {
  Candidate candidate;
  kops_origin origin = KOPS_ORIGIN_DEFAULT;
};

/// Null when there is none. The plan lasts until this thread's next use of this interface.
const Plan* find_plan(const Signature& signature);
const Plan& remember_plan(const Signature& signature, Plan plan);

/// Makes every thread choose afresh.
void forget_plans();

}  // namespace kops::tune
