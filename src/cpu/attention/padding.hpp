// Fills the rows of batched tensors that lie outside their sequence, which no task visits.
#pragma once

#include <cstdint>

#include "core/attention_backward_problem.hpp"

namespace kops::cpu {

/// Gives `out` zeros, and `lse` -inf.
void clear_padded_queries(const AttentionProblem& problem, std::int64_t workers);

/// Gives dq, dk and dv zeros.
void clear_padded_gradients(const AttentionBackwardProblem& problem, std::int64_t workers);

}  // namespace kops::cpu
