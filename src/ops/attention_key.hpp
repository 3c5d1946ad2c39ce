#pragma once

#include "core/attention_problem.hpp"
#include "ops/tuning_key.hpp"

namespace kops::ops {

/// The forward pass's cache key, with which the backward pass's begins.
void describe_attention(const AttentionProblem& problem, TuningKey& key);

}  // namespace kops::ops
