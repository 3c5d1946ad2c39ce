#pragma once

#include <cstdint>

#include "cpu/attention/key_tile.hpp"
#include "cpu/plan.hpp"
#include "cpu/simd/primitives.hpp"

namespace kops::cpu {

/// Builds the scores of a block of up to `plan.cols` (head, query) pairs, against up to `plan.rows`
/// keys at a time. They are laid out [key, pair]. A score does not depend on how it is tiled, so
/// the backward pass finds what the forward pass found.
template <class T>
class Scorer {
 public:
  Scorer(const AttentionProblem& problem, const Plan& plan, Scratch& scratch);

  void start(const QueryBlock& block);

  /// The block's queries times the scale, [pair, channel].
  [[nodiscard]] Tile<T> scaled_queries() const { return q_rows_.row_range(0, block_.size()); }

  /// The scaled and capped products with `k`, which is [key, channel].
  [[nodiscard]] Tile<T> multiply(Tile<T> k) const;

  /// Turns those products into scores, by the bias, ALiBi, the window and the mask.
  void finish(Tile<T> scores, const KeyTile& keys) const;

  /// What dropout multiplies the weights of these keys by. Lasts until the next finish().
  [[nodiscard]] Operand<T> dropout_factors(const KeyTile& keys) const;

 private:
  void apply_term(Combine how, Tile<T> scores, const Strided<4>& term,
                  std::int64_t first_key) const;
  void apply_positions(Tile<T> scores, std::int64_t first_key) const;

  const AttentionProblem& problem_;
  const Primitives<T>& simd_;
  /// The queries, [pair, channel] and [channel, pair].
  Tile<T> q_rows_, q_;
  Tile<T> scores_;
  /// The bias, the mask or dropout's factors, laid out like the scores; and before transposition.
  Tile<T> terms_, term_rows_;
  /// One value for each pair.
  T *query_offsets_, *slopes_;
  std::uint32_t* dropout_rows_;

  QueryBlock block_;
};

}  // namespace kops::cpu
