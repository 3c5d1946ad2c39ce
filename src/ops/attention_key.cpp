#include "ops/attention_key.hpp"

#include "ops/sparse_arguments.hpp"

namespace kops::ops {
namespace {

const char* form_of(const Sequences& side) {
  if (side.packed) return "packed";
  return side.uniform() ? "whole" : "padded";
}

}  // namespace

void describe_attention(const AttentionProblem& problem, TuningKey& key) {
  key.size("batch", problem.batch)
      .exact("heads", concat(problem.heads, "/", problem.kv_heads))
      .exact("head_size", concat(problem.head_size, "/", problem.value_size))
      .size("q_len", problem.queries.expected_length)
      .size("k_len", problem.keys.expected_length)
      .exact("queries", form_of(problem.queries))
      .exact("keys", form_of(problem.keys))
      .operand("q", problem.q)
      .operand("k", problem.k)
      .operand("v", problem.v)
      .operand("out", problem.out)
      .operand("bias", problem.bias)
      .operand("mask", problem.mask)
      .feature("alibi", problem.alibi_slopes.present)
      .feature("softcap", problem.softcap != 0)
      .feature("dropout", static_cast<bool>(problem.dropout));
  if (problem.page_table) key.exact("page_size", problem.page_size);
  if (problem.window_left != AttentionProblem::kUnbounded) key.size("left", problem.window_left);
  if (problem.window_right != AttentionProblem::kUnbounded) key.size("right", problem.window_right);
  if (const LayoutPlan* plan = problem.layout.plan) describe_layout(*plan, plan->by_row, key);
}

}  // namespace kops::ops
