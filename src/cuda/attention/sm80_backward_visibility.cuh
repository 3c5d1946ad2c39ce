// The window and the sequences' ends, for the mma.sync kernels that recompute scores.
#pragma once

#include "cuda/attention/score_terms.cuh"

namespace kops::cuda::sm80_backward {

/// Which keys the queries of one sequence see.
struct Visibility {
  Window window;
  int q_length, k_length;
  /// That of query 0.
  int position;

  __device__ Visibility(const AttentionProblem& problem, Window window, RowRange queries,
                        RowRange keys)
      : window(window),
        q_length(static_cast<int>(queries.length)),
        k_length(static_cast<int>(keys.length)),
        position(static_cast<int>(problem.first_position(queries.length, keys.length))) {}

  /// The queries that see any of `keys`, which start within the sequence.
  [[nodiscard]] __device__ Interval queries_seeing(Interval keys) const {
    return {clamp_to(keys.begin - window.right - position, 0, q_length),
            clamp_to(min(keys.end, k_length) + window.left - position, 0, q_length)};
  }

  /// The keys that any of `queries` sees, which start within the sequence.
  [[nodiscard]] __device__ Interval keys_seen_by(Interval queries) const {
    return {clamp_to(position + queries.begin - window.left, 0, k_length),
            clamp_to(position + min(queries.end, q_length) + window.right, 0, k_length)};
  }

  [[nodiscard]] __device__ bool shows_all(Interval queries, Interval keys) const {
    return queries.end <= q_length && keys.end <= k_length &&
           position + queries.end - 1 - keys.begin <= window.left &&
           keys.end - 1 - position - queries.begin <= window.right;
  }

  /// Zeroes what lies outside the window or the sequence.
  template <int kColumns, class Tile>
  __device__ __forceinline__ void hide(Accumulator<kColumns>& values, const Tile& tile) const {
    tile.for_each(values, [&](float& value, int i, int j) {
      const int distance = position + i - j;
      const bool inside = i < q_length && j < k_length;
      if (!inside || distance > window.left || distance < -window.right) value = 0;
    });
  }
};

}  // namespace kops::cuda::sm80_backward
