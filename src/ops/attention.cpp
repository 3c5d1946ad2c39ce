#include "ops/attention_arguments.hpp"
#include "ops/attention_key.hpp"
#include "ops/dispatch.hpp"
#include "ops/index_checks.hpp"
#include "ops/overlap.hpp"

namespace kops::ops {

void attention(const AttentionTensors& given, const kops_attention_opts& opts,
               const kops_exec& exec) {
  Call call("attention", exec);
  AttentionArguments args = read_attention_tensors(call, given, opts);
  const AttentionProblem problem = read_attention(call, args, opts);

  expect_apart_from_inputs(args.out, args);
  expect_apart_from_inputs(args.lse, args);
  expect_no_overlap(args.lse, {&args.out});
  if (should_check_indices(call)) check_indices(args, problem, KeyRanges::any, call.device());

  const bool writes = args.out.has_elements() || args.lse.has_elements();
  if (!writes || problem.batch == 0) return dispatch_nothing(call);
  const std::array<tune::Output, 2> outputs{{{&args.out}, {&args.lse}}};
  dispatch(call, problem, outputs, describe_attention);
}

}  // namespace kops::ops
