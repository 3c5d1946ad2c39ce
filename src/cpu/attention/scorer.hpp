#pragma once

#include <cstdint>

#include "cpu/attention/key_tile.hpp"
#include "cpu/attention/multiplier.hpp"
#include "cpu/plan.hpp"
#include "cpu/simd/primitives.hpp"

namespace kops::cpu {

/// Builds the scores of a block of up to `plan.cols` (head, query) pairs, for a slice of those and
/// up to `plan.rows` keys at a time. They are laid out [key, pair]. A score does not depend on how
/// it is tiled, so the backward pass finds what the forward pass found.
template <class T>
class Scorer {
 public:
  Scorer(const AttentionProblem& problem, const Plan& plan, Scratch& scratch);

  void start(const QueryBlock& block);

  /// Narrows all that follows to a slice of the block. Returns the slice's first pair, which must
  /// be a whole number of vectors.
  std::int64_t focus(const QueryBlock& slice);

  /// Ready for the block.
  [[nodiscard]] const Multiplier<T>& multiplier() const { return multiplier_; }

  /// The whole block's queries, [pair, channel]. Only Method::few_pairs reads them again.
  [[nodiscard]] Tile<T> query_rows() const { return q_rows_; }

  /// The scaled and capped products with `k`, which Multiplier::summed_over_channels() gave.
  [[nodiscard]] Tile<T> multiply(Tile<T> k) const;

  /// Turns those products into scores, by the bias, ALiBi, the window and the mask.
  void finish(Tile<T> scores, const KeyTile& keys) const;

  /// What dropout multiplies the weights of these keys by. Lasts until the next finish().
  [[nodiscard]] Operand<T> dropout_factors(const KeyTile& keys) const;

 private:
  using Method = Multiplier<T>::Method;

  void describe_pairs();
  [[nodiscard]] Tile<T> products_with(Tile<T> k) const;
  void apply_term(Combine how, Tile<T> scores, const Strided<4>& term,
                  std::int64_t first_key) const;
  void apply_positions(Tile<T> scores, std::int64_t first_key) const;

  const AttentionProblem& problem_;
  const Primitives<T>& simd_;
  Multiplier<T> multiplier_;
  /// Room for the queries, [pair, channel] and [channel, pair].
  Tile<T> q_room_, q_transposed_room_;
  /// The block's queries, and their transpose as an operand.
  Tile<T> q_rows_, q_;
  Tile<T> scores_;
  /// The bias, the mask or dropout's factors, laid out like the scores; and before transposition.
  Tile<T> terms_, term_rows_;
  /// One value for each pair.
  T *query_offsets_, *slopes_;
  std::uint32_t* dropout_rows_;

  /// The slice in focus, and where it starts.
  QueryBlock block_;
  std::int64_t first_pair_ = 0;
};

}  // namespace kops::cpu
