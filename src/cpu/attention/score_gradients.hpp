#pragma once

#include <cstdint>

#include "core/attention_backward_problem.hpp"
#include "cpu/attention/scorer.hpp"

namespace kops::cpu {

/// Recomputes the weights of a block of queries and finds their gradients, a tile of keys at a
/// time. Sizes and layouts are the Scorer's; AttentionBackwardProblem gives the maths.
template <class T>
class ScoreGradients {
 public:
  /// Both are [key, pair].
  struct Tiles {
    /// P, after dropout.
    Tile<T> weights;
    /// dS.
    Tile<T> gradients;
  };

  ScoreGradients(const AttentionBackwardProblem& problem, const Plan& plan, Scratch& scratch);

  void start(const QueryBlock& block);

  /// As Scorer::focus().
  std::int64_t focus(const QueryBlock& slice) { return first_pair_ = scorer_.focus(slice); }

  [[nodiscard]] const Multiplier<T>& multiplier() const { return scorer_.multiplier(); }

  /// `k` and `v` hold the rows of `keys`, as Multiplier::summed_over_channels() gives them.
  [[nodiscard]] Tiles compute(Tile<T> k, Tile<T> v, const KeyTile& keys) const;

  /// Takes the last dS back through the softcap, to the gradient of the scaled products.
  void pass_softcap(Tile<T> gradients) const;

  /// Adds to the slice's rows of dq / scale. Multiplier::summed_over_keys() gives `k`.
  void add_to_queries(Tile<T> dq, Tile<T> gradients, Tile<T> k) const;

  /// Adds some rows of both tiles to dk / scale and to dv, and spoils those rows.
  void add_to_keys(Tile<T> dk, Tile<T> dv, const Tiles& rows) const;

  /// A pair's share of the gradient of its head's sink.
  [[nodiscard]] double sink_gradient(std::int64_t pair, double sink) const;

 private:
  void load_statistics(const QueryBlock& block);

  const AttentionBackwardProblem& problem_;
  const Primitives<T>& simd_;
  Scorer<T> scorer_;
  /// Room for dout and out, [pair, channel] and [channel, pair].
  Tile<T> rows_room_, dout_room_, out_room_;
  /// [key, pair]
  Tile<T> gradients_, gradient_words_, softcap_slopes_;
  /// The block's operands: q and dout [pair, channel], and dout [channel, pair].
  Tile<T> q_rows_, dout_rows_, dout_;
  std::int64_t first_pair_ = 0;
  /// One value for each pair. An lse of -inf is held as +inf, which makes every weight zero.
  T *lses_, *deltas_;
};

}  // namespace kops::cpu
