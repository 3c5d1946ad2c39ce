#pragma once

#include "core/attention_problem.hpp"
#include "core/device.hpp"
#include "core/tensor.hpp"

namespace kops::ops {

/// The index tensors of the query side or of the key side.
struct SequenceArguments {
  Tensor starts, lens;
};

struct AttentionArguments {
  Tensor q, k, v, out, lse;
  Tensor bias, mask, alibi_slopes, sinks;
  SequenceArguments queries, keys;
  Tensor page_table;
};

/// Reads the starts, lengths and page numbers on the host, and refuses any that is out of range.
void check_indices(const AttentionArguments& args, const AttentionProblem& problem,
                   const Device& device);

}  // namespace kops::ops
