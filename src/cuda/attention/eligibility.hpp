// What every tensor-core attention kernel asks of a problem, forward or backward.
#pragma once

#include <algorithm>

#include "core/attention_problem.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/vectors.hpp"

namespace kops::cuda {

/// The head sizes are whole vectors, so only the strides and the address are in question.
inline const char* reject_rows(std::initializer_list<const Strided<4>*> tensors) {
  const auto whole_vectors = [](const Strided<4>* tensor) { return has_vector_rows(*tensor, 0); };
  if (std::all_of(tensors.begin(), tensors.end(), whole_vectors)) return nullptr;
  return "every row must be contiguous and aligned to 16 bytes";
}

/// For a scale or softcap: whether multiplying and dividing by it is safe in f32.
inline bool is_moderate(double factor) {
  return factor >= 0x1p-30 && factor <= 0x1p30;
}

/// Whether a problem needs any step of score_terms.cuh but ALiBi.
inline bool has_rare_terms(const AttentionProblem& problem) {
  return problem.bias || problem.mask || problem.softcap != 0 || problem.dropout;
}

/// For a kernel whose other path folds the scale into its exponentials.
inline bool needs_scoring(const AttentionProblem& problem) {
  return has_rare_terms(problem) || problem.alibi_slopes || !is_moderate(problem.scale);
}

inline const char* reject_for_tensor_cores(const AttentionProblem& problem) {
  if (!is_half(problem.q.dtype)) return "it takes f16 and bf16";
  for (const std::int64_t size : {problem.head_size, problem.value_size}) {
    if (size == 0 || size > 256 || size % 8 != 0) return "it takes head sizes of 8, 16, ... 256";
  }
  if (std::min({problem.batch, problem.heads, problem.queries.rows, problem.keys.rows}) == 0) {
    return "there are no queries or no keys";
  }
  if (problem.softcap != 0 && !is_moderate(problem.softcap)) {
    return "it takes softcaps from 2^-30 to 2^30";
  }
  if (const char* reason = reject_large_indices(problem)) return reason;
  if (!is_aligned(problem.lse.data, sizeof(float))) return "lse is not aligned to its type";
  if (!is_aligned(problem.bias.data, size_of(problem.bias.dtype)))
    return "bias is not aligned to its type";
  return reject_rows({&problem.q, &problem.k, &problem.v, &problem.out});
}

/// For a kernel that reads page numbers as ints.
inline const char* reject_pages(const AttentionProblem& problem) {
  if (!is_aligned(problem.page_table.data, sizeof(int))) return "page_table is not aligned";
  return std::max(problem.page_count, problem.page_size) < kMaxRows
             ? nullptr
             : "it takes fewer than 2^28 pages and rows of a page";
}

/// For a kernel that walks every key in the window.
inline const char* reject_layout(const AttentionProblem& problem) {
  return problem.layout ? "it takes no layout" : nullptr;
}

}  // namespace kops::cuda
