// The gradients that every backward kernel leaves to shared passes. None needs workspace, and each
// gives the same bits on every run.
#pragma once

#include "core/attention_backward_problem.hpp"
#include "core/device.hpp"

namespace kops::cuda {

/// Writes dsinks, and zeros in the padded rows of batched dq, dk and dv. Takes any problem.
void write_sink_and_padding_gradients(const AttentionBackwardProblem& problem,
                                      const Device& device);

/// Writes dbias, if it is wanted, on tensor cores. Needs f16 or bf16; head sizes that are multiples
/// of 8 up to 256; 16-byte rows in q, k, v, out and dout; lse, dlse and bias aligned to their
/// types; and no objection from reject_large_indices().
void write_bias_gradient(const AttentionBackwardProblem& problem, const Device& device);

}  // namespace kops::cuda
