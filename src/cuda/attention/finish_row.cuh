// The last step of a forward kernel, for one query.
#pragma once

#include "core/attention_problem.hpp"
#include "cuda/tile/online_softmax.cuh"

namespace kops::cuda {

/// A weight of zero gives zero even from NaN, which a row that sees nothing may have picked up.
__device__ __forceinline__ float weighted(float weight, float value) {
  return weight == 0 ? 0 : weight * value;
}

/// Adds the sink, writes lse if `writes_lse`, and returns what turns the row's sums into results.
/// `row` counts from the entry's start.
__device__ __forceinline__ float finish_row(const AttentionProblem& problem, int sequence, int head,
                                            int row, const PartialSum& part, bool writes_lse) {
  const Strided<1>& sinks = problem.sinks;
  const float sink = sinks ? load_float(sinks.at(head), sinks.dtype) : -kInfinity<float>;
  const RowTotal total = total_of(part, sink);
  if (writes_lse && problem.lse) *problem.lse.typed_at<float>(sequence, head, row) = total.lse;
  return total.factor * static_cast<float>(problem.dropout.survivor_scale);
}

}  // namespace kops::cuda
