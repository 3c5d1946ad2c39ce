// The backward passes for the bias and the sinks.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "cpu/attention/backward_pass.hpp"
#include "cpu/operands.hpp"

namespace kops::cpu {

/// A task owns a tile of dbias, and walks all the scores that are summed into it.
template <class T>
class BiasPass : BackwardPass<T> {
 public:
  BiasPass(const BackwardWork& work, const Plan& plan, Scratch& scratch)
      : BackwardPass<T>(work, plan, scratch),
        sums_(scratch.tile<double>(problem_.dbias ? plan.rows : 0, kSlicePairs)),
        sum_rows_(scratch.tile<double>(problem_.dbias ? kSlicePairs : 0, plan.rows)) {}

  static std::int64_t task_count(const AttentionBackwardProblem& problem, const Plan& plan) {
    const auto [sequences, heads, queries, keys] = problem.dbias_extents;
    return sequences * heads * ceil_div(queries, kSlicePairs) * ceil_div(keys, plan.rows);
  }

  void operator()(std::int64_t task) {
    const auto [owned, sources] = locate(task);
    const Tile<double> sums = sums_.first(owned[kKey].length, owned[kQuery].length);
    clear(sums);
    for (std::int64_t b = sources[kSequence].start; b < end_of(sources[kSequence]); ++b) {
      for (std::int64_t head = sources[kHead].start; head < end_of(sources[kHead]); ++head) {
        this->for_each_block(b, head, sources[kQuery], [&](const QueryBlock& block) {
          accumulate(block, sources[kQuery].start, sources[kKey]);
        });
      }
    }
    store_rounded(matrix_at(problem_.dbias, owned[kSequence].start, owned[kHead].start,
                            owned[kQuery].start, owned[kKey].start),
                  transpose_into(sum_rows_, sums));
  }

 private:
  using BackwardPass<T>::problem_, BackwardPass<T>::forward_;
  static constexpr int kSequence = 0, kHead = 1, kQuery = 2, kKey = 3;

  /// A range along each axis of dbias, and of the scores that are summed into it.
  struct Place {
    std::array<RowRange, 4> owned, sources;
  };

  [[nodiscard]] Place locate(std::int64_t task) const {
    const std::array<std::int64_t, 4> tile{1, 1, kSlicePairs, this->max_keys_};
    const std::array whole{forward_.batch, forward_.heads, forward_.queries.rows,
                           forward_.keys.rows};
    Place place;
    for (int axis = kKey; axis >= kSequence; --axis) {
      const std::int64_t extent = problem_.dbias_extents[axis];
      const std::int64_t tiles = ceil_div(extent, tile[axis]);
      place.owned[axis] = overlap({task % tiles * tile[axis], tile[axis]}, {0, extent});
      place.sources[axis] = extent == 1 ? RowRange{0, whole[axis]} : place.owned[axis];
      task /= tiles;
    }
    return place;
  }

  /// The sums start at `first_query` and at the first of the `wanted` keys.
  void accumulate(const QueryBlock& block, std::int64_t first_query, RowRange wanted) {
    const bool sums_queries = problem_.dbias_extents[kQuery] == 1;
    const bool sums_keys = problem_.dbias_extents[kKey] == 1;
    const std::int64_t column = block.first_query - first_query;
    bool started = false;
    for_each_key_tile(forward_, block, wanted, this->max_keys_, [&](const KeyTile& keys) {
      if (!std::exchange(started, true)) this->scores_.start(block);
      const auto [k, v] = this->fetch(block, keys);
      const Tile<T> gradients = this->scores_.compute(k, v, keys).gradients;
      for (const KeyTile::Run& run : keys.runs()) {
        for (std::int64_t j = 0; j < run.keys.length; ++j) {
          double* sums = sums_.row(sums_keys ? 0 : run.keys.start - wanted.start + j);
          for (std::int64_t i = 0; i < block.rows; ++i) {
            sums[sums_queries ? 0 : column + i] += gradients.row(run.row + j)[i];
          }
        }
      }
    });
  }

  /// [key, query] and its transpose. In double, since one element may sum every score.
  Tile<double> sums_, sum_rows_;
};

/// A task owns one head's sink.
template <class T>
class SinkPass : BackwardPass<T> {
 public:
  SinkPass(const BackwardWork& work, const Plan& plan, Scratch& scratch)
      : BackwardPass<T>(work, plan, scratch) {}

  void operator()(std::int64_t head) {
    const double sink = read_float(forward_.sinks.at(head), forward_.sinks.dtype);
    double sum = 0;
    for (std::int64_t b = 0; b < forward_.batch; ++b) {
      this->for_each_block(b, head, {0, forward_.queries.rows}, [&](const QueryBlock& block) {
        scores_.start(block);
        for (std::int64_t i = 0; i < block.rows; ++i) {
          sum += scores_.sink_gradient(i, sink);
        }
      });
    }
    write_float(this->problem_.dsinks.at(head), this->problem_.dsinks.dtype, sum);
  }

 private:
  using BackwardPass<T>::forward_, BackwardPass<T>::scores_;
};

}  // namespace kops::cpu
