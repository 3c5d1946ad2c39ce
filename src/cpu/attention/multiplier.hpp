// How the products of one sequence are computed, and how their operands are prepared for that.
#pragma once

#include <cstdint>

#include "cpu/attention/key_tile.hpp"
#include "cpu/attention/prefetcher.hpp"
#include "cpu/attention/query_blocks.hpp"
#include "cpu/simd/primitives.hpp"

namespace kops::cpu {

/// The methods sum in different orders, so the choice follows from types and lengths alone: the
/// backward pass must find the scores that the forward pass found.
template <class T>
class Multiplier {
 public:
  enum class Method : std::uint8_t {
    /// Vectors run across the (head, query) pairs.
    plain,
    /// The same with dot instructions. Operands are rounded to bf16, and each two neighbours along
    /// the summed axis share a word.
    bf16_words,
    /// As in decoding, the pairs would leave most of a vector empty. So the vectors of a score run
    /// along the channels, and keys are read in place where they can be.
    few_pairs
  };

  /// Whether any of a problem's sequences may take Method::bf16_words.
  static bool may_use_words(const AttentionProblem& problem);

  Multiplier(const AttentionProblem& problem, const Primitives<T>& simd, Scratch& scratch)
      : problem_(problem), simd_(simd), prefetcher_(kMostPrefetches, scratch) {}

  /// For the sequence of this block.
  void choose_method(const QueryBlock& block);
  [[nodiscard]] Method method() const { return method_; }

  /// The length in an operand of a summed axis with this many elements.
  [[nodiscard]] std::int64_t words(std::int64_t elements) const {
    return method_ == Method::bf16_words ? ceil_div<std::int64_t>(elements, 2) : elements;
  }

  /// Prepares `from` for a product that sums over its rows. The result is `from`, or lies in
  /// `spare`, which may be the same.
  [[nodiscard]] Tile<T> summed_over_rows(Tile<T> from, Tile<T> spare) const;
  /// Prepares a tile, in place, for a product that sums over its columns.
  [[nodiscard]] Tile<T> summed_over_columns(Tile<T> tile) const;

  /// Some rows of k or v, [key, channel], for a product that sums over the channels or the keys.
  /// They are only to be read, since they may lie in `tensor` and not in `spare`.
  [[nodiscard]] Tile<T> summed_over_channels(const Strided<4>& tensor, const QueryBlock& block,
                                             const KeyTile& keys, Tile<T> spare) const;
  [[nodiscard]] Tile<T> summed_over_keys(const Strided<4>& tensor, const QueryBlock& block,
                                         const KeyTile& keys, Tile<T> spare) const;

  /// Products::multiply for prepared operands, where `b` gives the depth. Meanwhile it prefetches.
  void multiply(Tile<T> c, Operand<T> a, Tile<T> b, bool accumulate) const;

  /// c += k @ transposed(q), for Method::few_pairs. It prefetches too.
  void add_dots(Tile<T> c, Tile<T> k, Tile<T> q) const;

  /// Has later products prefetch the block's rows of a tensor that is indexed as q is.
  void prefetch_queries(const Strided<4>& tensor, const QueryBlock& block,
                        std::int64_t channels) const;

  /// The same for q and the first `key_count` keys of the `next` block, unless `block` has those.
  void prefetch_block(const QueryBlock& block, const QueryBlock& next,
                      std::int64_t key_count) const;

  /// Has products prefetch the `next` keys and values while `part` meets a tile of `keys`.
  void prefetch_keys(const QueryBlock& part, const KeyTile& keys, const KeyTile& next) const;

 private:
  /// Matrices, each of which is a run of keys, a page or the queries of a head.
  static constexpr std::int64_t kMostPrefetches = 64;

  /// The rows of a product with this many columns that lie between two steps of the prefetcher.
  [[nodiscard]] std::int64_t rows_per_step(std::int64_t cols) const {
    return cols >= simd_.register_cols ? simd_.register_rows : 2 * simd_.tall_rows;
  }

  [[nodiscard]] bool is_one_stream(const Strided<4>& tensor, std::int64_t channels) const;
  void add_prefetches(const QueryBlock& block, RowRange keys) const;
  [[nodiscard]] Tile<T> fetch(const Strided<4>& tensor, const QueryBlock& block,
                              const KeyTile& keys, Tile<T> spare) const;

  const AttentionProblem& problem_;
  const Primitives<T>& simd_;
  Method method_ = Method::plain;
  /// It changes no result.
  mutable Prefetcher prefetcher_;
};

}  // namespace kops::cpu
