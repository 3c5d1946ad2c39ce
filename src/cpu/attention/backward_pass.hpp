// What the passes of flash_backward.cpp share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/attention/key_owners.hpp"
#include "cpu/attention/score_gradients.hpp"
#include "cpu/host.hpp"

namespace kops::cpu {

/// The problem, and the tasks of its main passes.
struct BackwardWork {
  BackwardWork(const AttentionBackwardProblem& backward, const Plan& plan)
      : problem(backward),
        query_blocks(backward.forward, plan.cols),
        key_owners(backward.forward, plan.rows) {}

  const AttentionBackwardProblem& problem;
  QueryBlocks query_blocks;
  KeyOwners key_owners;
  /// Room for HeadPass::shared_bytes().
  std::byte* key_sums = nullptr;
};

template <class T>
class BackwardPass {
 protected:
  BackwardPass(const BackwardWork& work, const Plan& plan, Scratch& scratch)
      : work_(work),
        problem_(work.problem),
        forward_(problem_.forward),
        max_keys_(plan.rows),
        scores_(problem_, plan, scratch),
        k_room_(scratch.tile<T>(plan.rows, forward_.head_size)),
        v_room_(scratch.tile<T>(plan.rows, forward_.value_size)) {}

  /// What ScoreGradients::compute() takes.
  struct KeyRows {
    Tile<T> k, v;
  };

  /// For the sequence that scores_ has started.
  [[nodiscard]] KeyRows fetch(const QueryBlock& block, const KeyTile& keys) const {
    const Multiplier<T>& multiplier = scores_.multiplier();
    return {multiplier.summed_over_channels(forward_.k, block, keys, k_room_),
            multiplier.summed_over_channels(forward_.v, block, keys, v_room_)};
  }

  /// A block that has no queries yet.
  [[nodiscard]] QueryBlock block_for(std::int64_t sequence, std::int64_t kv_head) const {
    return {.sequence = sequence,
            .queries = forward_.queries[sequence],
            .keys = forward_.keys[sequence],
            .kv_head = kv_head};
  }

  /// Calls visit(block) for the slices that cover some queries of one head.
  template <class Visit>
  void for_each_block(std::int64_t sequence, std::int64_t head, RowRange wanted,
                      const Visit& visit) const {
    QueryBlock block = block_for(sequence, head / group_size(forward_));
    const RowRange queries = overlap(wanted, {0, block.queries.length});
    block.first_head = head;
    block.heads = 1;
    block.first_query = queries.start;
    block.rows = queries.length;
    for_each_part(block, rows_alike(forward_, kSlicePairs), visit);
  }

  const BackwardWork& work_;
  const AttentionBackwardProblem& problem_;
  const AttentionProblem& forward_;
  std::int64_t max_keys_;
  ScoreGradients<T> scores_;

 private:
  Tile<T> k_room_, v_room_;
};

}  // namespace kops::cpu
