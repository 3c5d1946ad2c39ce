#include "cuda/attention/sm80_plan.cuh"

#include "cuda/attention/padding.hpp"
#include "cuda/attention/score_terms.cuh"

namespace kops::cuda::sm80 {
namespace {

const char* reject_sizes(const AttentionProblem& problem) {
  for (const std::int64_t size : {problem.head_size, problem.value_size}) {
    if (size == 0 || size > 256 || size % 8 != 0) return "it takes head sizes of 8, 16, ... 256";
  }
  if (problem.keys.rows == 0 || (problem.page_table && problem.page_count == 0)) {
    return "there are no keys";
  }
  if (const char* reason = reject_large_indices(problem)) return reason;
  const std::int64_t rows = problem.queries.rows * (problem.heads / problem.kv_heads);
  const bool small = std::max({rows, problem.page_count, problem.page_size}) < kMaxRows;
  return small ? nullptr : "it takes fewer than 2^28 pages, and rows for each key head";
}

const char* reject_layouts(const AttentionProblem& problem) {
  const bool vectors = has_vector_rows(problem.q, problem.head_size) &&
                       has_vector_rows(problem.k, problem.head_size) &&
                       has_vector_rows(problem.v, problem.value_size) &&
                       has_vector_rows(problem.out, problem.value_size);
  if (!vectors) return "the rows of q, k, v and out must be contiguous and aligned to 16 bytes";
  if (!is_aligned(problem.lse.data, sizeof(float))) return "lse is not aligned to its type";
  if (!is_aligned(problem.page_table.data, sizeof(int))) return "page_table is not aligned";
  return reject_score_terms(problem);
}

}  // namespace

const char* reject_problem(const AttentionProblem& problem, const Device& device) {
  if (device.info().compute_capability < 80) return "it needs an Ampere GPU or a newer one";
  if (!is_half(problem.q.dtype)) return "it takes f16 and bf16";
  if (const char* reason = reject_sizes(problem)) return reason;
  return reject_layouts(problem);
}

bool needs_scoring(const AttentionProblem& problem) {
  const bool plain_scale = problem.scale >= 0x1p-30 && problem.scale <= 0x1p30;
  return has_rare_terms(problem) || problem.alibi_slopes || !plain_scale;
}

Arguments make_arguments(const AttentionProblem& problem) {
  const bool scored = needs_scoring(problem);
  return {.problem = problem,
          .scored = scored,
          .scale = SoftmaxScale(scored ? 1 : problem.scale),
          .window = window_of(problem),
          .sharing = static_cast<int>(problem.heads / problem.kv_heads)};
}

bool fits(const Tiling& tiling, const AttentionProblem& problem, const Device& device) {
  const int capability = device.info().compute_capability;
  // Two more kilobytes go to static shared memory.
  const int kilobytes = capability == 80 || capability == 90 ? 161 : 97;
  return tiling.channels >= std::max(problem.head_size, problem.value_size) &&
         tiling.shared_bytes() <= kilobytes * 1024;
}

void launch_attention(std::size_t index, const Arguments& args, std::int64_t blocks,
                      const Device& device) {
  fill_padded_rows(args.problem, device);
  if (args.problem.q.dtype == DType::f16) {
    launch_typed<__half>(index, args, blocks, device);
  } else {
    launch_typed<__nv_bfloat16>(index, args, blocks, device);
  }
}

}  // namespace kops::cuda::sm80
