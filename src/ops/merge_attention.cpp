#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/merge_problem.hpp"
#include "core/once.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/operations.hpp"
#include "ops/overlap.hpp"
#include "ops/sequences.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

struct Part {
  Tensor out, lse;
};

/// "outs[3]" and the like, for messages.
std::vector<std::string> part_names(const char* list) {
  std::vector<std::string> names;
  names.reserve(MergeProblem::kMaxParts);
  for (int i = 0; i < MergeProblem::kMaxParts; ++i) {
    names.push_back(concat(list, "[", i, "]"));
  }
  return names;
}

std::vector<Part> read_parts(Call& call, const DLTensor* const* outs, const DLTensor* const* lses,
                             std::size_t count) {
  if (count == 0) invalid("count: expected at least 1 part, got 0");
  if (count > MergeProblem::kMaxParts) {
    unsupported("count: expected at most ", MergeProblem::kMaxParts, " parts, got ", count,
                "; merge them in stages");
  }
  if (outs == nullptr || lses == nullptr) {
    invalid(outs == nullptr ? "outs" : "lses", ": expected ", count, " tensors, got NULL");
  }
  const auto& out_names = once([] { return part_names("outs"); });
  const auto& lse_names = once([] { return part_names("lses"); });
  std::vector<Part> parts;
  parts.reserve(count);
  call.note(count);
  for (std::size_t i = 0; i < count; ++i) {
    parts.push_back(
        {call.tensor(out_names[i].c_str(), outs[i]), call.tensor(lse_names[i].c_str(), lses[i])});
  }
  return parts;
}

void check_like_first(const Part& part, const Part& first) {
  require_float(part.out);
  expect_shape(part.out, first.out.shape, "that of outs[0]");
  expect_same_dtype(part.lse, first.lse);
  expect_lse_shape(part.lse, first.out);
}

void describe(const MergeProblem& problem, TuningKey& key) {
  key.exact("parts", problem.part_count)
      .size("rows", problem.entries * problem.rows * problem.heads)
      .exact("channels", problem.channels)
      .operand("part", problem.parts[0].out)
      .operand("out", problem.out);
}

}  // namespace

void merge_attention(const DLTensor* const* outs, const DLTensor* const* lses, size_t count,
                     const DLTensor* out_given, const DLTensor* lse_given, const kops_exec& exec) {
  Call call("merge_attention", exec);
  const std::vector<Part> parts = read_parts(call, outs, lses, count);
  const Part result{call.tensor("out", out_given), call.optional_tensor("lse", lse_given)};
  const auto& [out, lse] = result;

  expect_rows_of_heads(parts[0].out);
  expect_dtype(parts[0].lse, {DType::f32, DType::f64});
  MergeProblem problem;
  for (const Part& part : parts) {
    check_like_first(part, parts[0]);
    problem.parts[problem.part_count++] = {strided<4>(part.out), strided<3>(part.lse)};
  }
  check_like_first(result, parts[0]);
  expect_no_overlap(lse, {&out});
  for (const Part& part : parts) {
    expect_no_overlap(out, {&part.lse}, {&part.out});
    expect_no_overlap(lse, {&part.out}, {&part.lse});
  }
  if (!out.has_elements() && !lse.has_elements()) return dispatch_nothing(call);

  problem.entries = is_packed(out) ? 1 : out.shape[0];
  problem.rows = out.shape[-3];
  problem.heads = out.shape[-2];
  problem.channels = out.shape[-1];
  problem.out = strided<4>(out);
  problem.lse = strided<3>(lse);
  const std::array<tune::Output, 2> outputs{{{&out}, {&lse}}};
  dispatch(call, problem, outputs, describe);
}

}  // namespace kops::ops
