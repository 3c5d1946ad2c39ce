#include "cpu/attention/multiplier.hpp"

#include <algorithm>

#include "cpu/attention/block_rows.hpp"

namespace kops::cpu {
namespace {

/// Whether the rows of a bf16 tensor are made of whole words as they lie.
bool holds_words(const Strided<4>& tensor, std::int64_t channels) {
  const auto is_even = [](std::int64_t count) { return count % 2 == 0; };
  return tensor.stride[3] == 1 && is_even(channels) && is_even(tensor.stride[0]) &&
         is_even(tensor.stride[1]) && is_even(tensor.stride[2]);
}

/// Loading f32 copies its bits.
Strided<4> as_words(Strided<4> tensor) {
  tensor.dtype = DType::f32;
  for (int axis = 0; axis < 3; ++axis) {
    tensor.stride[axis] /= 2;
  }
  return tensor;
}

}  // namespace

template <class T>
bool Multiplier<T>::may_use_words(const AttentionProblem& problem) {
  const Primitives<T>& primitives = simd<T>();
  return problem.q.dtype == DType::bf16 && primitives.dots.group == 2 &&
         primitives.bf16_words.join_rows != nullptr;
}

template <class T>
void Multiplier<T>::choose_method(const QueryBlock& block) {
  prefetcher_.clear();
  const std::int64_t pairs = block.queries.length * group_size(problem_);
  if (pairs <= kFewPairs) {
    method_ = Method::few_pairs;
  } else {
    method_ = may_use_words(problem_) ? Method::bf16_words : Method::plain;
  }
}

template <class T>
Tile<T> Multiplier<T>::summed_over_rows(Tile<T> from, Tile<T> spare) const {
  if (method_ != Method::bf16_words) return from;
  simd_.bf16_words.join_rows(spare, from);
  return spare.first(words(from.rows), from.cols);
}

template <class T>
Tile<T> Multiplier<T>::summed_over_columns(Tile<T> tile) const {
  if (method_ == Method::bf16_words) simd_.bf16_words.join_columns(tile, tile);
  return tile.first(tile.rows, words(tile.cols));
}

template <class T>
Tile<T> Multiplier<T>::summed_over_channels(const Strided<4>& tensor, const QueryBlock& block,
                                            const KeyTile& keys, Tile<T> spare) const {
  if (method_ == Method::bf16_words && holds_words(tensor, spare.cols)) {
    return fetch(as_words(tensor), block, keys, spare.first(spare.rows, words(spare.cols)));
  }
  return summed_over_columns(fetch(tensor, block, keys, spare));
}

template <class T>
Tile<T> Multiplier<T>::summed_over_keys(const Strided<4>& tensor, const QueryBlock& block,
                                        const KeyTile& keys, Tile<T> spare) const {
  return summed_over_rows(fetch(tensor, block, keys, spare), spare);
}

template <class T>
void Multiplier<T>::multiply(Tile<T> c, Operand<T> a, Tile<T> b, bool accumulate) const {
  const auto product = method_ == Method::bf16_words ? simd_.dots.multiply : simd_.multiply;
  if (prefetcher_.idle()) return product(c, a, b.operand(), b.rows, accumulate);

  // A band of columns at a time, whose part of `b` stays in the L1 cache.
  for_each_piece({0, c.cols}, kSlicePairs, [&](RowRange cols) {
    const Tile<T> band = c.col_range(cols.start, cols.length);
    const Operand<T> b_band = b.col_range(cols.start, cols.length).operand();
    for_each_piece({0, c.rows}, rows_per_step(cols.length), [&](RowRange rows) {
      prefetcher_.step();
      const Operand<T> a_rows{a.data + rows.start * a.row_stride, a.row_stride, a.col_stride};
      product(band.row_range(rows.start, rows.length), a_rows, b_band, b.rows, accumulate);
    });
  });
}

template <class T>
void Multiplier<T>::add_dots(Tile<T> c, Tile<T> k, Tile<T> q) const {
  constexpr std::int64_t kKeysPerStep = 8;
  for_each_piece({0, k.rows}, kKeysPerStep, [&](RowRange keys) {
    prefetcher_.step();
    simd_.add_dots(c.row_range(keys.start, keys.length),
                   k.row_range(keys.start, keys.length).operand(), q.operand(), q.cols);
  });
}

template <class T>
void Multiplier<T>::prefetch_queries(const Strided<4>& tensor, const QueryBlock& block,
                                     std::int64_t channels) const {
  if (is_one_stream(tensor, channels)) return;
  for (std::int64_t h = 0; h < block.heads; ++h) {
    prefetcher_.add({query_rows(tensor, block, h), block.rows, channels});
  }
  prefetcher_.keep();
}

template <class T>
void Multiplier<T>::prefetch_block(const QueryBlock& block, const QueryBlock& next,
                                   std::int64_t key_count) const {
  if (!problem_.layout && (next.sequence != block.sequence || next.kv_head != block.kv_head)) {
    const RowRange keys = next.visible_keys(problem_);
    add_prefetches(next, {keys.start, std::min(keys.length, key_count)});
  }
  prefetch_queries(problem_.q, next, problem_.head_size);
}

template <class T>
void Multiplier<T>::prefetch_keys(const QueryBlock& part, const KeyTile& keys,
                                  const KeyTile& next) const {
  prefetcher_.forget();
  for (const KeyTile::Run& run : next.runs()) {
    add_prefetches(part, run.keys);
  }
  // The steps in the forward pass's two products.
  const std::int64_t slices = ceil_div(part.size(), kSlicePairs);
  const std::int64_t bands = ceil_div(problem_.value_size, kSlicePairs);
  prefetcher_.spread_over(slices * ceil_div(keys.size(), rows_per_step(part.size())) +
                          bands * ceil_div(part.size(), rows_per_step(problem_.value_size)));
}

/// The processor's own prefetcher follows a long run of adjacent rows, and costs the products less.
template <class T>
bool Multiplier<T>::is_one_stream(const Strided<4>& tensor, std::int64_t channels) const {
  const bool runs_are_long =
      method_ != Method::few_pairs && !problem_.layout && !problem_.page_table;
  return runs_are_long && tensor.stride[1] == channels;
}

template <class T>
void Multiplier<T>::add_prefetches(const QueryBlock& block, RowRange keys) const {
  const auto add = [&](const Strided<4>& tensor, std::int64_t channels) {
    if (is_one_stream(tensor, channels)) return;
    for_each_key_matrix(problem_, tensor, block, keys, [&](const auto& matrix, RowRange rows) {
      prefetcher_.add({matrix, rows.length, channels});
    });
  };
  add(problem_.v, problem_.value_size);
  add(problem_.k, problem_.head_size);
}

/// Keys that many pairs use are copied. A caller's rows often lie a power of two apart, and would
/// evict one another from the caches.
template <class T>
Tile<T> Multiplier<T>::fetch(const Strided<4>& tensor, const QueryBlock& block, const KeyTile& keys,
                             Tile<T> spare) const {
  return method_ == Method::few_pairs ? view_keys(spare, problem_, tensor, block, keys)
                                      : load_keys(spare, problem_, tensor, block, keys);
}

template class Multiplier<float>;
template class Multiplier<double>;

}  // namespace kops::cpu
