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

  /// `k` and `v` hold the rows of `keys`.
  [[nodiscard]] Tiles compute(Tile<T> k, Tile<T> v, const KeyTile& keys) const;

  /// Takes the last dS back through the softcap, to the gradient of the scaled products.
  void pass_softcap(Tile<T> gradients) const;

  /// [pair, channel]
  [[nodiscard]] Tile<T> scaled_queries() const { return scorer_.scaled_queries(); }
  [[nodiscard]] Tile<T> dout_rows() const { return dout_rows_; }

  /// A pair's share of the gradient of its head's sink.
  [[nodiscard]] double sink_gradient(std::int64_t pair, double sink) const;

 private:
  void load_statistics(const QueryBlock& block);

  const AttentionBackwardProblem& problem_;
  const Primitives<T>& simd_;
  Scorer<T> scorer_;
  /// [pair, channel]
  Tile<T> dout_rows_;
  /// [channel, pair]
  Tile<T> dout_, out_;
  /// [key, pair]
  Tile<T> gradients_, softcap_slopes_;
  /// One value for each pair. An lse of -inf is held as +inf, which makes every weight zero.
  T *lses_, *deltas_;
};

}  // namespace kops::cpu
