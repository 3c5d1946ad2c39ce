// The gradients of flash attention. Takes any problem.
//
// Each gradient has a pass of its own, which computes the tiles of P and dS that it needs again:
// `plan.rows` keys by `plan.cols` (head, query) pairs, laid out as in the forward pass.
//   dq [channel, pair] += transposed(k [key, channel]) @ dS [key, pair]
//   dk [key, channel]  += dS [key, pair] @ q [pair, channel]
//   dv [key, channel]  += P [key, pair] @ dout [pair, channel]
// So one task owns each element and sums it in a fixed order, whatever the number of threads.
// Every pass skips the blocks that a layout hides.
#include <algorithm>
#include <array>
#include <utility>

#include "cpu/attention/block_rows.hpp"
#include "cpu/attention/key_owners.hpp"
#include "cpu/attention/padding.hpp"
#include "cpu/attention/score_gradients.hpp"
#include "cpu/kernels.hpp"

namespace kops::cpu {
namespace {

constexpr double kMultiplyAddsPerThread = 1 << 17;

/// The problem, and the tasks of its two main passes.
struct Work {
  Work(const AttentionBackwardProblem& backward, const Plan& plan)
      : problem(backward),
        query_blocks(backward.forward, plan.cols),
        key_owners(backward.forward, plan.rows) {}

  const AttentionBackwardProblem& problem;
  QueryBlocks query_blocks;
  KeyOwners key_owners;
};

/// The buffers that every pass needs.
template <class T>
class Pass {
 protected:
  Pass(const Work& work, const Plan& plan, Scratch& scratch)
      : work_(work),
        problem_(work.problem),
        forward_(problem_.forward),
        max_keys_(plan.rows),
        max_pairs_(plan.cols),
        scores_(problem_, plan, scratch),
        k_(scratch.tile<T>(plan.rows, forward_.head_size)),
        v_(scratch.tile<T>(plan.rows, forward_.value_size)) {}

  /// Loads the keys of the block that scores_ has started, and returns their dS.
  [[nodiscard]] Tile<T> gradients_of(const QueryBlock& block, const KeyTile& keys) const {
    const Tile<T> k = load_keys(k_, forward_, forward_.k, block, keys);
    const Tile<T> v = load_keys(v_, forward_, forward_.v, block, keys);
    return scores_.compute(k, v, keys).gradients;
  }

  /// Calls visit(block) for the blocks that cover some queries of one head.
  template <class Visit>
  void for_each_block(std::int64_t sequence, std::int64_t head, RowRange wanted,
                      const Visit& visit) const {
    QueryBlock block{.sequence = sequence,
                     .queries = forward_.queries[sequence],
                     .keys = forward_.keys[sequence],
                     .kv_head = head / (forward_.heads / forward_.kv_heads),
                     .first_head = head,
                     .heads = 1};
    const std::int64_t rows = rows_alike(forward_, max_pairs_);
    for_each_piece(overlap(wanted, {0, block.queries.length}), rows, [&](RowRange queries) {
      block.first_query = queries.start;
      block.rows = queries.length;
      visit(block);
    });
  }

  const Work& work_;
  const AttentionBackwardProblem& problem_;
  const AttentionProblem& forward_;
  const Primitives<T>& simd_ = simd<T>();
  std::int64_t max_keys_, max_pairs_;
  ScoreGradients<T> scores_;
  Tile<T> k_, v_;
};

/// A task owns a block of queries, and walks the keys that it sees.
template <class T>
class QueryPass : Pass<T> {
 public:
  QueryPass(const Work& work, const Plan& plan, Scratch& scratch)
      : Pass<T>(work, plan, scratch),
        dq_(scratch.tile<T>(forward_.head_size, plan.cols)),
        dq_rows_(scratch.tile<T>(plan.cols, forward_.head_size)) {}

  void operator()(std::int64_t task) {
    const QueryBlock block = work_.query_blocks[task];
    scores_.start(block);
    const Tile<T> dq = dq_.first(dq_.rows, block.size());
    clear(dq);
    for_each_key_tile(forward_, block, block.all_keys(), k_.rows, [&](const KeyTile& keys) {
      const Tile<T> gradients = this->gradients_of(block, keys);
      scores_.pass_softcap(gradients);
      simd_.multiply(dq, k_.operand().transposed(), gradients.operand(), keys.size(), true);
    });
    scale_by(forward_.scale, dq);
    store_queries(work_.problem.dq, block, transpose_into(dq_rows_, dq));
  }

 private:
  using Pass<T>::work_, Pass<T>::forward_, Pass<T>::simd_, Pass<T>::scores_, Pass<T>::k_;

  Tile<T> dq_, dq_rows_;
};

/// A task owns a tile of keys, and walks the queries of its group of heads that see any of them.
template <class T>
class KeyPass : Pass<T> {
 public:
  KeyPass(const Work& work, const Plan& plan, Scratch& scratch)
      : Pass<T>(work, plan, scratch),
        dk_(scratch.tile<T>(plan.rows, forward_.head_size)),
        dv_(scratch.tile<T>(plan.rows, forward_.value_size)) {}

  void operator()(std::int64_t task) {
    const OwnedKeys owned = this->work_.key_owners[task];
    if (owned.keys.size() == 0) return;
    const QueryBlock block{.sequence = owned.sequence,
                           .queries = forward_.queries[owned.sequence],
                           .keys = forward_.keys[owned.sequence],
                           .kv_head = owned.kv_head};
    clear(dk_.row_range(0, load_keys(k_, forward_, forward_.k, block, owned.keys).rows));
    clear(dv_.row_range(0, load_keys(v_, forward_, forward_.v, block, owned.keys).rows));

    const std::int64_t group = forward_.heads / forward_.kv_heads;
    for_each_piece({owned.kv_head * group, group}, heads_alike(forward_),
                   [&](RowRange heads) { walk_queries(block, heads, owned); });
    store_keys(this->problem_.dk, block, owned.keys, dk_);
    store_keys(this->problem_.dv, block, owned.keys, dv_);
  }

 private:
  using Pass<T>::forward_, Pass<T>::simd_, Pass<T>::scores_, Pass<T>::k_, Pass<T>::v_;

  /// For heads that share a layout.
  void walk_queries(QueryBlock block, RowRange all_heads, const OwnedKeys& owned) {
    for (std::int64_t from = 0;; from += block.rows) {
      const RowRange queries = next_queries(forward_, owned, all_heads.start, from);
      if (queries.length == 0) return;
      block.first_query = from = queries.start;
      block.rows = std::min(queries.length, this->max_pairs_);
      for_each_piece(all_heads, this->max_pairs_ / block.rows, [&](RowRange heads) {
        block.first_head = heads.start;
        block.heads = heads.length;
        scores_.start(block);
        add_visible(block, owned.keys);
      });
    }
  }

  /// Takes the keys that the block sees in as few stretches of the task's rows as it can.
  void add_visible(const QueryBlock& block, const KeyTile& owned) {
    KeyTile stretch;
    std::int64_t first_row = 0;
    for (const KeyTile::Run& run : owned.runs()) {
      for_each_visible(forward_, block, run.keys, [&](RowRange keys) {
        const std::int64_t row = run.row + keys.start - run.keys.start;
        if (row != first_row + stretch.size()) {
          accumulate(block, stretch, first_row);
          stretch.clear();
          first_row = row;
        }
        stretch.append(keys);
      });
    }
    accumulate(block, stretch, first_row);
  }

  void accumulate(const QueryBlock& block, const KeyTile& keys, std::int64_t first_row) {
    if (keys.size() == 0) return;
    const auto part = [&](Tile<T> tile) { return tile.row_range(first_row, keys.size()); };
    const auto [weights, gradients] = scores_.compute(part(k_), part(v_), keys);
    scores_.pass_softcap(gradients);
    simd_.multiply(part(dv_), weights.operand(), scores_.dout_rows().operand(), block.size(), true);
    simd_.multiply(part(dk_), gradients.operand(), scores_.scaled_queries().operand(), block.size(),
                   true);
  }

  Tile<T> dk_, dv_;
};

/// A task owns a tile of dbias, and walks all the scores that are summed into it.
template <class T>
class BiasPass : Pass<T> {
 public:
  BiasPass(const Work& work, const Plan& plan, Scratch& scratch)
      : Pass<T>(work, plan, scratch),
        sums_(scratch.tile<double>(problem_.dbias ? plan.rows : 0, plan.cols)),
        sum_rows_(scratch.tile<double>(problem_.dbias ? plan.cols : 0, plan.rows)) {}

  static std::int64_t task_count(const AttentionBackwardProblem& problem, const Plan& plan) {
    const auto [sequences, heads, queries, keys] = problem.dbias_extents;
    return sequences * heads * ceil_div(queries, plan.cols) * ceil_div(keys, plan.rows);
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
  using Pass<T>::problem_, Pass<T>::forward_;
  static constexpr int kSequence = 0, kHead = 1, kQuery = 2, kKey = 3;

  /// A range along each axis of dbias, and of the scores that are summed into it.
  struct Place {
    std::array<RowRange, 4> owned, sources;
  };

  [[nodiscard]] Place locate(std::int64_t task) const {
    const std::array<std::int64_t, 4> tile{1, 1, this->max_pairs_, this->max_keys_};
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
      const Tile<T> gradients = this->gradients_of(block, keys);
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
class SinkPass : Pass<T> {
 public:
  SinkPass(const Work& work, const Plan& plan, Scratch& scratch) : Pass<T>(work, plan, scratch) {}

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
  using Pass<T>::forward_, Pass<T>::scores_;
};

/// The workspace holds the workers' shares, which every pass fits, and then the index of a pass.
template <class T>
Config make_backward_config(const AttentionBackwardProblem& problem, const Plan& plan) {
  const Work work(problem, plan);
  const std::string name = concat("q", plan.cols, "_k", plan.rows);
  Config config = std::ranges::max(
      {make_config<QueryPass<T>>(name, work, plan), make_config<KeyPass<T>>(name, work, plan),
       make_config<BiasPass<T>>(name, work, plan)},
      {}, &Config::workspace_size);
  config.workspace_size += problem.forward.batch * sizeof(std::int64_t);
  return config;
}

std::vector<Config> configs(const AttentionBackwardProblem& problem, const Device& device) {
  const std::int64_t workers =
      workers_for(multiply_adds(problem.forward), kMultiplyAddsPerThread, device);
  const auto config = [&](std::int64_t pairs, std::int64_t keys) {
    return with_float_type(problem.forward.q.dtype, [&]<class T>(T) {
      return make_backward_config<T>(problem, {.workers = workers, .rows = keys, .cols = pairs});
    });
  };
  return {config(64, 128), config(64, 256), config(64, 64)};
}

template <class T>
void run_passes(const AttentionBackwardProblem& problem, const Plan& plan, std::byte* workspace) {
  const AttentionProblem& forward = problem.forward;
  Work work(problem, plan);
  auto* index = reinterpret_cast<std::int64_t*>(workspace + plan.workers * plan.share);
  if (forward.heads > 0) {
    run_tasks<QueryPass<T>>(work, plan, workspace, work.query_blocks.index(index));
  }
  if (forward.kv_heads > 0) {
    run_tasks<KeyPass<T>>(work, plan, workspace, work.key_owners.index(index));
  }
  if (problem.dbias) {
    run_tasks<BiasPass<T>>(work, plan, workspace, BiasPass<T>::task_count(problem, plan));
  }
  if (problem.dsinks) run_tasks<SinkPass<T>>(work, plan, workspace, forward.heads);
}

void launch(const AttentionBackwardProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  const Plan plan = Plan::from(config);
  clear_padded_gradients(problem, plan.workers);
  with_float_type(problem.forward.q.dtype,
                  [&]<class T>(T) { run_passes<T>(problem, plan, workspace); });
}

}  // namespace

constinit const Kernel<AttentionBackwardProblem> kFlashAttentionBackward{
    .name = "flash", .configs = configs, .launch = launch};

}  // namespace kops::cpu
