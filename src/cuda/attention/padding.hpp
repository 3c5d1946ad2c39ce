#pragma once

#include "core/attention_problem.hpp"
#include "core/device.hpp"

namespace kops::cuda {

/// Gives the rows of batched queries that lie outside their sequence zeros and an lse of -inf, so
/// that attention kernels need only visit sequences. Launches nothing for the other batch forms.
void fill_padded_rows(const AttentionProblem& problem, const Device& device);

}  // namespace kops::cuda
