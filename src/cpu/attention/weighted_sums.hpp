// The result of a block of queries before it is normalised, and how it becomes `out` and `lse`.
#pragma once

#include <cstdint>

#include "cpu/attention/query_blocks.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// Over some keys, whose weights are exp(score - shift).
template <class T>
struct WeightedSums {
  /// Room for `pairs` (head, query) pairs.
  WeightedSums(std::int64_t pairs, std::int64_t channels, Scratch& scratch)
      : values(scratch.tile<T>(pairs, channels)),
        shifts(scratch.array<T>(pairs)),
        weights(scratch.array<double>(pairs)) {}

  /// Completes the sums of the first `pairs` pairs, once `softmax` has absorbed all their keys.
  void record(const OnlineSoftmax<T>& softmax, std::int64_t pairs) const {
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      shifts[pair] = softmax.shift(pair);
      weights[pair] = softmax.sum(pair);
    }
  }

  /// Takes in the sums of the first `pairs` pairs over other keys, and spoils those.
  void merge(const WeightedSums& other, std::int64_t pairs) const;

  /// Writes the block's results, and spoils the sums.
  void store(const AttentionProblem& problem, const QueryBlock& block) const;

  /// The sum of weight * value, [pair, channel].
  Tile<T> values;
  T* shifts;
  /// The sum of the weights, which is zero if a pair has seen nothing.
  double* weights;
};

}  // namespace kops::cpu
