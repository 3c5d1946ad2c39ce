// The arguments of attention, which its forward and backward passes read alike.
#pragma once

#include "core/attention_problem.hpp"
#include "ops/call.hpp"
#include "ops/operations.hpp"
#include "ops/sequences.hpp"

namespace kops::ops {

struct AttentionArguments {
  Tensor q, k, v, out, lse;
  Tensor bias, mask, alibi_slopes, sinks;
  SequenceArguments queries, keys;
  Tensor page_table, seed;
};

AttentionArguments read_attention_tensors(Call& call, const AttentionTensors& given,
                                          const kops_attention_opts& opts);

/// Checks types, shapes and options. Packed keys that have no offsets get the query's in `args`.
AttentionProblem read_attention(Call& call, AttentionArguments& args,
                                const kops_attention_opts& opts);

/// From every tensor in `args` but `out` and `lse`.
void expect_apart_from_inputs(const Tensor& output, const AttentionArguments& args);

enum class KeyRanges : std::uint8_t { any, disjoint };

void check_indices(const AttentionArguments& args, const AttentionProblem& problem,
                   KeyRanges key_ranges, const Device& device);

}  // namespace kops::ops
