// From a validated problem to a running kernel: force or choose, find workspace, launch, report.
#pragma once

#include <span>

#include "ops/call.hpp"
#include "ops/problem_search.hpp"

namespace kops::ops {

void dispatch(Call& call, const KernelSearch& search);

/// `outputs` lists the tensors behind problem.outputs(), absent ones too; `inputs` those behind
/// problem.inputs(), if it has that. `describe` spells the problem's cache key.
template <class Problem>
void dispatch(Call& call, const Problem& problem, std::span<const tune::Output> outputs,
              void (*describe)(const Problem&, TuningKey&),
              std::span<const Tensor* const> inputs = {}) {
  dispatch(call, ProblemSearch<Problem>(call, problem, outputs, describe, inputs));
}

/// For a valid call with nothing to write.
void dispatch_nothing(const Call& call);

}  // namespace kops::ops
