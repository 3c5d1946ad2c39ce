// The backward passes that walk blocks of queries over their keys, as the forward pass does.
#pragma once

#include <cstdint>

#include "cpu/attention/backward_pass.hpp"
#include "cpu/attention/block_parts.hpp"
#include "cpu/attention/block_rows.hpp"

namespace kops::cpu {

/// A task owns dq of a block of queries.
template <class T>
class QueryPass : protected BackwardPass<T> {
 public:
  QueryPass(const BackwardWork& work, const Plan& plan, Scratch& scratch)
      : BackwardPass<T>(work, plan, scratch),
        dq_(scratch.tile<T>(plan.cols, forward_.head_size)),
        k_words_(scratch.tile<T>(Multiplier<T>::may_use_words(forward_) ? plan.rows : 0,
                                 forward_.head_size)) {}

  void operator()(std::int64_t task) {
    differentiate(task, [](const KeyTile&, const Tiles&) {});
  }

 protected:
  using BackwardPass<T>::forward_, BackwardPass<T>::scores_;
  using Tiles = ScoreGradients<T>::Tiles;

  /// Writes a block's dq, and calls visit(keys, their tiles) for each slice on the way.
  template <class Visit>
  void differentiate(std::int64_t number, const Visit& visit) {
    const QueryBlocks& blocks = this->work_.query_blocks;
    const QueryBlock block = blocks[number];
    scores_.start(block);
    const Tile<T> dq = dq_.row_range(0, block.size());
    clear(dq);
    const Multiplier<T>& multiplier = scores_.multiplier();
    if (number + 1 < blocks.count()) {
      const QueryBlock following = blocks[number + 1];
      multiplier.prefetch_block(block, following, this->max_keys_);
      multiplier.prefetch_queries(forward_.out, following, forward_.value_size);
      multiplier.prefetch_queries(this->problem_.dout, following, forward_.value_size);
    }

    const BlockParts parts(forward_, block, block.all_keys(), this->max_keys_);
    parts.for_each_tile([&](const QueryBlock& part, const KeyTile& keys, const KeyTile& next) {
      const auto rows = this->fetch(part, keys);
      multiplier.prefetch_keys(part, keys, next);
      const Tile<T> k = multiplier.method() == Multiplier<T>::Method::bf16_words
                            ? multiplier.summed_over_keys(forward_.k, part, keys, k_words_)
                            : rows.k;
      for_each_part(part, kSlicePairs, [&](const QueryBlock& slice) {
        const std::int64_t first_pair = scores_.focus(slice);
        const Tiles tiles = scores_.compute(rows.k, rows.v, keys);
        scores_.pass_softcap(tiles.gradients);
        scores_.add_to_queries(dq.row_range(first_pair, slice.size()), tiles.gradients, k);
        visit(keys, tiles);
      });
    });
    scale_by(forward_.scale, dq);
    store_queries(this->problem_.dq, block, dq);
  }

 private:
  Tile<T> dq_, k_words_;
};

/// A task owns a key head of one sequence, with all its queries. It finds dq, dk and dv from the
/// same tiles, and so needs room for the sums of all its keys.
template <class T>
class HeadPass : QueryPass<T> {
 public:
  HeadPass(const BackwardWork& work, const Plan& plan, Scratch& scratch)
      : QueryPass<T>(work, plan, scratch),
        sums_(forward_.keys.packed ? packed_sums(forward_, work.key_sums)
                                   : KeySums(forward_, forward_.keys.max_length, scratch)) {}

  /// Any packed sequence might hold all the keys, so the workers share one place for each key.
  static std::int64_t shared_bytes(const AttentionProblem& problem) {
    if (!problem.keys.packed) return 0;
    Scratch scratch;
    [[maybe_unused]] const KeySums measured(problem, problem.kv_heads * problem.keys.rows, scratch);
    return scratch.used();
  }

  void operator()(std::int64_t task) {
    const QueryBlock head = this->block_for(task / forward_.kv_heads, task % forward_.kv_heads);
    const std::int64_t first_row =
        forward_.keys.packed ? head.kv_head * forward_.keys.rows + head.keys.start : 0;
    const Tile<T> dk = sums_.dk.row_range(first_row, head.keys.length);
    const Tile<T> dv = sums_.dv.row_range(first_row, head.keys.length);
    clear(dk);
    clear(dv);

    const auto add_to_keys = [&](const KeyTile& keys, const auto& tiles) {
      for (const KeyTile::Run& run : keys.runs()) {
        const auto [start, length] = run.keys;
        scores_.add_to_keys(dk.row_range(start, length), dv.row_range(start, length),
                            {run.of(tiles.weights), run.of(tiles.gradients)});
      }
    };
    const RowRange numbers = this->work_.query_blocks.using_keys(head.sequence, head.kv_head);
    for (std::int64_t number = numbers.start; number < end_of(numbers); ++number) {
      this->differentiate(number, add_to_keys);
    }

    KeyTile all_keys;
    all_keys.append(head.all_keys());
    scale_by(forward_.scale, dk);
    store_keys(this->problem_.dk, head, all_keys, dk);
    store_keys(this->problem_.dv, head, all_keys, dv);
  }

 private:
  using QueryPass<T>::forward_, QueryPass<T>::scores_;

  struct KeySums {
    KeySums(const AttentionProblem& problem, std::int64_t keys, Scratch& scratch)
        : dk(scratch.tile<T>(keys, problem.head_size)),
          dv(scratch.tile<T>(keys, problem.value_size)) {}

    Tile<T> dk, dv;
  };

  static KeySums packed_sums(const AttentionProblem& problem, std::byte* room) {
    Scratch scratch(room);
    return {problem, problem.kv_heads * problem.keys.rows, scratch};
  }

  KeySums sums_;
};

}  // namespace kops::cpu
