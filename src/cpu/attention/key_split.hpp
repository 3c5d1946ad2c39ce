// With few blocks of queries, as in decoding, each block's keys are split among several tasks. The
// split follows from the problem alone, so results do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "cpu/attention/weighted_sums.hpp"

namespace kops::cpu {

/// A split never makes more tasks than this, which bounds the memory for their results.
constexpr std::int64_t kMaxSplitTasks = 64;

/// Task `block * ways + n` takes piece `n` of that block's keys.
template <class T>
class KeySplit {
 public:
  struct Shape {
    std::int64_t blocks;
    /// The most (head, query) pairs of a block.
    std::int64_t pairs;
    /// Enough keys to hide the cost of starting a task and of merging its result.
    std::int64_t shortest_piece;
  };

  /// `room` holds bytes(), which is no larger for more blocks. It may be null if no task runs.
  KeySplit(const AttentionProblem& problem, const Shape& shape, std::byte* room)
      : problem_(problem), shape_(shape), room_(room) {
    const std::int64_t wanted = kMaxSplitTasks / std::max<std::int64_t>(shape.blocks, 1);
    const std::int64_t possible = problem.keys.max_length / shape.shortest_piece;
    ways_ = std::max<std::int64_t>(std::min(wanted, possible), 1);

    Scratch scratch;
    [[maybe_unused]] const WeightedSums<T> measured(shape.pairs, problem.value_size, scratch);
    piece_bytes_ = scratch.used();
  }

  [[nodiscard]] std::int64_t bytes() const { return ways_ > 1 ? kMaxSplitTasks * piece_bytes_ : 0; }
  [[nodiscard]] std::int64_t tasks() const { return shape_.blocks * ways_; }
  [[nodiscard]] std::int64_t block_of(std::int64_t task) const { return task / ways_; }

  /// Calls attend(the task's keys, the sums to fill), and writes the block's results once all its
  /// pieces are done. A block of a single piece uses the worker's `own` sums.
  template <class Attend>
  void run(std::int64_t task, const QueryBlock& block, const WeightedSums<T>& own,
           const Attend& attend) const {
    const RowRange keys = block.visible_keys(problem_);
    const auto pieces = std::clamp<std::int64_t>(keys.length / shape_.shortest_piece, 1, ways_);
    const std::int64_t piece = task % ways_;
    if (piece >= pieces) return;

    const std::int64_t length = round_up(ceil_div(keys.length, pieces), kWidestVector);
    const WeightedSums<T> sums = pieces == 1 ? own : sums_of(task);
    attend(overlap({keys.start + piece * length, length}, keys), sums);
    if (pieces == 1) {
      sums.store(problem_, block);
    } else if (finished_[block_of(task)].fetch_add(1, std::memory_order_acq_rel) + 1 == pieces) {
      merge_pieces(block, task - piece, pieces);
    }
  }

 private:
  [[nodiscard]] WeightedSums<T> sums_of(std::int64_t task) const {
    Scratch scratch(room_ + task * piece_bytes_);
    return {shape_.pairs, problem_.value_size, scratch};
  }

  /// In the order of the keys, whichever task ends last.
  void merge_pieces(const QueryBlock& block, std::int64_t first_task, std::int64_t pieces) const {
    const WeightedSums<T> total = sums_of(first_task);
    for (std::int64_t piece = 1; piece < pieces; ++piece) {
      total.merge(sums_of(first_task + piece), block.size());
    }
    total.store(problem_, block);
  }

  const AttentionProblem& problem_;
  Shape shape_;
  std::byte* room_;
  std::int64_t ways_, piece_bytes_;
  /// The pieces of each block that are done.
  mutable std::array<std::atomic<std::int64_t>, kMaxSplitTasks / 2> finished_{};
};

}  // namespace kops::cpu
