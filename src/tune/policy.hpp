// Decides between the first candidate, a stored choice and a new measurement.
#pragma once

#include <kops/kops.h>

#include "tune/plans.hpp"
#include "tune/search.hpp"

namespace kops::tune {

/// What the caller asks for, after KOPS_TUNE, the flags and graph capture have had their say.
/// Never KOPS_TUNE_DEFAULT.
kops_tune_policy effective_policy(const kops_exec& exec, const Device& device);

/// Whether the caller asks for tuning, even if this call may not do it.
bool wants_tuning(const kops_exec& exec);

Plan choose(const Search& search, kops_tune_policy policy);

}  // namespace kops::tune
