#include "cpu/attention/scorer.hpp"

#include <algorithm>

#include "cpu/attention/block_rows.hpp"

namespace kops::cpu {

template <class T>
Scorer<T>::Scorer(const AttentionProblem& problem, const Plan& plan, Scratch& scratch)
    : problem_(problem),
      simd_(simd<T>()),
      multiplier_(problem, simd_, scratch),
      q_room_(scratch.tile<T>(plan.cols, problem.head_size)),
      q_transposed_room_(scratch.tile<T>(problem.head_size, plan.cols)),
      scores_(scratch.tile<T>(plan.rows, kSlicePairs)),
      terms_(scratch.tile<T>(problem.bias || problem.mask || problem.dropout ? plan.rows : 0,
                             kSlicePairs)),
      term_rows_(scratch.tile<T>(problem.bias || problem.mask ? kSlicePairs : 0, plan.rows)),
      query_offsets_(scratch.array<T>(plan.cols)),
      slopes_(scratch.array<T>(plan.cols)),
      dropout_rows_(scratch.array<std::uint32_t>(plan.cols)) {}

template <class T>
void Scorer<T>::start(const QueryBlock& block) {
  block_ = block;
  first_pair_ = 0;
  multiplier_.choose_method(block);
  q_rows_ = load_queries(q_room_, problem_.q, block);
  if (multiplier_.method() != Method::few_pairs) {
    q_ = transpose_into(q_transposed_room_, q_rows_);
    if (multiplier_.method() == Method::plain) scale_by(problem_.scale, q_);
    q_ = multiplier_.summed_over_rows(q_, q_);
  }
  describe_pairs();
}

template <class T>
void Scorer<T>::describe_pairs() {
  const Strided<2>& slopes = problem_.alibi_slopes;
  for (std::int64_t h = 0; h < block_.heads; ++h) {
    const std::int64_t head = block_.first_head + h;
    const double slope = slopes ? read_float(slopes.at(block_.sequence, head), slopes.dtype) : 0;
    const DropoutHead dropout = problem_.dropout.head(block_.sequence, head);
    for (std::int64_t i = 0; i < block_.rows; ++i) {
      const std::int64_t pair = h * block_.rows + i;
      query_offsets_[pair] = static_cast<T>(i);
      slopes_[pair] = static_cast<T>(slope);
      if (problem_.dropout) dropout_rows_[pair] = dropout.row(block_.first_query + i);
    }
  }
}

template <class T>
std::int64_t Scorer<T>::focus(const QueryBlock& slice) {
  first_pair_ += slice.first_query - block_.first_query;
  block_ = slice;
  return first_pair_;
}

template <class T>
Tile<T> Scorer<T>::products_with(Tile<T> k) const {
  if (multiplier_.method() == Method::few_pairs) {
    const Tile<T> products{scores_.data, k.rows, block_.size(), round_up(kFewPairs, simd_.lanes)};
    std::fill_n(products.data, k.rows * products.stride, T{0});
    multiplier_.add_dots(products, k, q_rows_);
    return products;
  }
  const Tile<T> products = scores_.first(k.rows, block_.size());
  multiplier_.multiply(products, k.operand(), q_.col_range(first_pair_, block_.size()), false);
  return products;
}

template <class T>
Tile<T> Scorer<T>::multiply(Tile<T> k) const {
  const Tile<T> products = products_with(k);
  // Only that method has scaled the queries instead: in bf16 it would round them.
  if (multiplier_.method() != Method::plain) scale_by(problem_.scale, products);
  if (problem_.softcap != 0) simd_.softcap(products, problem_.softcap);
  return products;
}

template <class T>
void Scorer<T>::finish(Tile<T> scores, const KeyTile& keys) const {
  for (const KeyTile::Run& run : keys.runs()) {
    const Tile<T> part = run.of(scores);
    if (problem_.bias) apply_term(Combine::add, part, problem_.bias, run.keys.start);
    apply_positions(part, run.keys.start);
    if (problem_.mask) apply_term(Combine::mask, part, problem_.mask, run.keys.start);
  }
}

template <class T>
Operand<T> Scorer<T>::dropout_factors(const KeyTile& keys) const {
  const Dropout& dropout = problem_.dropout;
  const DropoutHead head = dropout.head(block_.sequence, block_.first_head);
  for (const KeyTile::Run& run : keys.runs()) {
    simd_.draw_dropout(run.of(terms_.first(keys.size(), block_.size())),
                       {.head = head,
                        .queries = dropout_rows_ + first_pair_,
                        .first_key = run.keys.start,
                        .survivor_scale = static_cast<T>(dropout.survivor_scale)});
  }
  return terms_.operand();
}

/// Applies the bias or the mask.
template <class T>
void Scorer<T>::apply_term(Combine how, Tile<T> scores, const Strided<4>& term,
                           std::int64_t first_key) const {
  const Tile<T> rows = term_rows_.first(scores.cols, scores.rows);
  for (std::int64_t h = 0; h < block_.heads; ++h) {
    simd_.load(head_part(rows, block_, h), matrix_at(term, block_.sequence, block_.first_head + h,
                                                     block_.first_query, first_key));
  }
  simd_.combine(how, scores, transpose_into(terms_, rows).operand());
}

/// Applies ALiBi and the window. Offsets within a tile are small, and so exact as floats.
template <class T>
void Scorer<T>::apply_positions(Tile<T> scores, std::int64_t first_key) const {
  const std::int64_t distance = block_.position(problem_) - first_key;
  const std::int64_t lowest = 1 - scores.rows;
  const std::int64_t highest = block_.rows - 1;
  const std::int64_t min_offset = std::max(-problem_.window_right - distance, lowest);
  const std::int64_t max_offset = std::min(problem_.window_left - distance, highest);
  if (!problem_.alibi_slopes && min_offset == lowest && max_offset == highest) return;
  simd_.apply_positions(scores, {.queries = query_offsets_,
                                 .slopes = problem_.alibi_slopes ? slopes_ : nullptr,
                                 .distance = static_cast<T>(distance),
                                 .min_offset = static_cast<T>(min_offset),
                                 .max_offset = static_cast<T>(max_offset)});
}

template class Scorer<float>;
template class Scorer<double>;

}  // namespace kops::cpu
