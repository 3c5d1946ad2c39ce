// Fills the rows of batched tensors that lie outside their sequence, so that attention kernels need
// only visit sequences. Launches nothing for the other batch forms.
#pragma once

#include "core/attention_backward_problem.hpp"
#include "core/device.hpp"

namespace kops::cuda {

/// Gives `out` zeros, and `lse` -inf.
void fill_padded_rows(const AttentionProblem& problem, const Device& device);

/// Gives dq, dk and dv zeros.
void fill_padded_gradients(const AttentionBackwardProblem& problem, const Device& device);

}  // namespace kops::cuda
