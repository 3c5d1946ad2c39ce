#include "cuda/attention/sm80_plan.cuh"

#include "cuda/attention/eligibility.cuh"
#include "cuda/attention/padding.hpp"
#include "cuda/attention/score_terms.cuh"

namespace kops::cuda::sm80 {

const char* reject_problem(const AttentionProblem& problem, const Device& /*device*/) {
  if (const char* reason = reject_layout(problem)) return reason;
  if (const char* reason = reject_for_tensor_cores(problem)) return reason;
  if (const char* reason = reject_pages(problem)) return reason;
  const std::int64_t rows = problem.queries.rows * (problem.heads / problem.kv_heads);
  return rows < kMaxRows ? nullptr : "it takes fewer than 2^28 rows for each key head";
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
  constexpr int kStaticBytes = 2048;
  return tiling.channels >= std::max(problem.head_size, problem.value_size) &&
         tiling.shared_bytes() + kStaticBytes <= device.info().shared_bytes;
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
