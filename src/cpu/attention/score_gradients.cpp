#include "cpu/attention/score_gradients.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "cpu/attention/block_rows.hpp"

namespace kops::cpu {
namespace {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

/// Of lse or dlse, whose type is that of the sums.
template <class T>
T read_statistic(const Strided<3>& tensor, const QueryBlock& block, std::int64_t h,
                 std::int64_t i) {
  T value = 0;
  std::memcpy(&value, tensor.at(block.sequence, block.first_head + h, block.first_row() + i),
              sizeof(T));
  return value;
}

}  // namespace

template <class T>
ScoreGradients<T>::ScoreGradients(const AttentionBackwardProblem& problem, const Plan& plan,
                                  Scratch& scratch)
    : problem_(problem),
      simd_(simd<T>()),
      scorer_(problem.forward, plan, scratch),
      rows_room_(scratch.tile<T>(plan.cols, problem.forward.value_size)),
      dout_room_(scratch.tile<T>(problem.forward.value_size, plan.cols)),
      out_room_(scratch.tile<T>(problem.forward.value_size, plan.cols)),
      gradients_(scratch.tile<T>(plan.rows, kSlicePairs)),
      gradient_words_(scratch.tile<T>(
          Multiplier<T>::may_use_words(problem.forward) ? plan.rows / 2 : 0, kSlicePairs)),
      softcap_slopes_(scratch.tile<T>(problem.forward.softcap != 0 ? plan.rows : 0, kSlicePairs)),
      lses_(scratch.array<T>(plan.cols)),
      deltas_(scratch.array<T>(plan.cols)) {}

template <class T>
void ScoreGradients<T>::start(const QueryBlock& block) {
  scorer_.start(block);
  first_pair_ = 0;
  const Tile<T> out =
      transpose_into(out_room_, load_queries(rows_room_, problem_.forward.out, block));
  const Tile<T> dout_rows = load_queries(rows_room_, problem_.dout, block);
  const Tile<T> dout = transpose_into(dout_room_, dout_rows);
  // Summed in the order of a plain dP, so that the two cancel when one key has all the weight.
  simd_.dot_columns(out, dout, deltas_);
  load_statistics(block);

  const auto prepare = [&](Tile<T> tile) { return multiplier().summed_over_rows(tile, tile); };
  q_rows_ = prepare(scorer_.query_rows());
  dout_rows_ = prepare(dout_rows);
  dout_ = prepare(dout);
}

template <class T>
void ScoreGradients<T>::load_statistics(const QueryBlock& block) {
  for (std::int64_t h = 0; h < block.heads; ++h) {
    for (std::int64_t i = 0; i < block.rows; ++i) {
      const std::int64_t pair = h * block.rows + i;
      const T lse = read_statistic<T>(problem_.forward.lse, block, h, i);
      lses_[pair] = lse == -kInfinity<T> ? kInfinity<T> : lse;
      if (problem_.dlse) deltas_[pair] -= read_statistic<T>(problem_.dlse, block, h, i);
    }
  }
}

template <class T>
auto ScoreGradients<T>::compute(Tile<T> k, Tile<T> v, const KeyTile& keys) const -> Tiles {
  const AttentionProblem& forward = problem_.forward;
  const Tile<T> weights = scorer_.multiply(k);
  if (forward.softcap != 0) {
    simd_.softcap_slopes(softcap_slopes_.first(weights.rows, weights.cols), weights,
                         forward.softcap);
  }
  scorer_.finish(weights, keys);
  simd_.recover_weights(weights, lses_ + first_pair_);

  const Tile<T> gradients = gradients_.first(weights.rows, weights.cols);
  multiplier().multiply(gradients, v.operand(), dout_.col_range(first_pair_, weights.cols), false);
  Operand<T> survivors;
  if (forward.dropout) {
    survivors = scorer_.dropout_factors(keys);
    simd_.combine(Combine::multiply, gradients, survivors);
  }
  simd_.softmax_gradient(gradients, weights, deltas_ + first_pair_);
  if (forward.dropout) simd_.combine(Combine::multiply, weights, survivors);
  return {weights, gradients};
}

template <class T>
void ScoreGradients<T>::pass_softcap(Tile<T> gradients) const {
  if (problem_.forward.softcap == 0) return;
  simd_.combine(Combine::multiply, gradients, softcap_slopes_.operand());
}

template <class T>
void ScoreGradients<T>::add_to_queries(Tile<T> dq, Tile<T> gradients, Tile<T> k) const {
  const Tile<T> prepared = multiplier().summed_over_rows(gradients, gradient_words_);
  multiplier().multiply(dq, prepared.operand().transposed(), k, true);
}

template <class T>
void ScoreGradients<T>::add_to_keys(Tile<T> dk, Tile<T> dv, const Tiles& rows) const {
  const auto add_product = [&](Tile<T> sums, Tile<T> by_pair, Tile<T> block_rows) {
    const Tile<T> prepared = multiplier().summed_over_columns(by_pair);
    const Tile<T> slice_rows = block_rows.row_range(multiplier().words(first_pair_), prepared.cols);
    multiplier().multiply(sums, prepared.operand(), slice_rows, true);
  };
  add_product(dk, rows.gradients, q_rows_);
  add_product(dv, rows.weights, dout_rows_);
}

template <class T>
double ScoreGradients<T>::sink_gradient(std::int64_t pair, double sink) const {
  if (lses_[pair] == kInfinity<T>) return 0;
  // A huge sink of a wider type may exceed the rounded lse.
  return -std::exp(std::min(sink - lses_[pair], 0.0)) * deltas_[pair];
}

template class ScoreGradients<float>;
template class ScoreGradients<double>;

}  // namespace kops::cpu
