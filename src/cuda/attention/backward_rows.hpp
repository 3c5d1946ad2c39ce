// The passes over query rows that come before and after a tensor-core backward kernel.
#pragma once

#include "core/attention_backward_problem.hpp"
#include "cuda/attention/row_sums.hpp"

namespace kops::cuda {

struct alignas(8) RowStatistics {
  /// lse / ln 2, so that P = exp2(score * log2(e) - lse_log2); +inf for a row whose lse is -inf.
  float lse_log2;
  /// dout . out - dlse
  float delta;
};

/// What a backward kernel keeps in its workspace for each query row, at dq.index(sequence, head,
/// row). Only the rows inside sequences are ever set.
struct BackwardRows {
  RowSums dq;
  RowStatistics* statistics = nullptr;

  BackwardRows() = default;
  /// `workspace` may be null, to learn bytes().
  BackwardRows(const AttentionProblem& problem, std::byte* workspace)
      : dq(workspace, {problem.queries, problem.batch, problem.heads}, problem.head_size),
        statistics(workspace == nullptr
                       ? nullptr
                       : reinterpret_cast<RowStatistics*>(workspace + dq.bytes())) {}

  /// A multiple of kWorkspaceAlignment.
  [[nodiscard]] std::size_t bytes() const {
    return round_up(dq.bytes() + dq.index.count * sizeof(RowStatistics), kWorkspaceAlignment);
  }
};

/// What every tensor-core backward kernel needs of a problem, these passes and backward_extras.hpp
/// included: f16 or bf16, head sizes of 8, 16, ... 256, nothing empty, and 16-byte rows.
const char* reject_for_tensor_cores(const AttentionBackwardProblem& problem);

/// Fills the statistics and zeroes the dq sums.
void prepare_backward_rows(const AttentionBackwardProblem& problem, const BackwardRows& rows,
                           const Device& device);

/// dq = scale * its sums.
inline void finish_backward_rows(const AttentionBackwardProblem& problem, const BackwardRows& rows,
                                 const Device& device) {
  const AttentionProblem& forward = problem.forward;
  round_row_sums({rows.dq, 1, static_cast<float>(forward.scale), problem.dq, forward.head_size},
                 forward.queries, forward.batch, device);
}

}  // namespace kops::cuda
