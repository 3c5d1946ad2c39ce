// A decoding step: at most kFewPairs (head, query) pairs for each key head, with no option that
// depends on both the query and the key but the window.
//
// It is bound by memory. So a task takes a *bundle* of `plan.cols` key heads that lie side by side,
// and reads their rows nearly in the order of their addresses, a stripe of keys at a time. It walks
// a piece of the keys in tiles of `plan.rows`. Scores are held with one pair to a row:
//   scores [pair, key]     = q [pair, channel] @ transposed(k [key, channel])
//   out    [pair, channel] += weights [pair, key] @ v [key, channel]
#include <algorithm>
#include <cstdlib>
#include <limits>

#include "core/kernel.hpp"
#include "cpu/attention/block_rows.hpp"
#include "cpu/attention/key_split.hpp"
#include "cpu/attention/padding.hpp"
#include "cpu/attention/prefetcher.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/plan.hpp"

namespace kops::cpu {
namespace {

constexpr std::int64_t kStripeKeys = kWidestVector;
constexpr std::int64_t kTileKeys = 128;
constexpr std::int64_t kLargestBundle = 8;
/// Keys times the heads of a bundle.
constexpr std::int64_t kShortestPiece = 512;
constexpr double kMultiplyAddsPerThread = 1 << 21;

std::int64_t group_of(const AttentionProblem& problem) {
  return problem.heads / problem.kv_heads;
}

std::int64_t most_pairs(const AttentionProblem& problem, const Plan& plan) {
  return plan.cols * group_of(problem) * problem.queries.max_length;
}

template <class T>
struct Work {
  Work(const AttentionProblem& attention, const Plan& plan, std::byte* pieces)
      : problem(attention),
        bundles(ceil_div(problem.kv_heads, plan.cols)),
        split(problem,
              {.blocks = problem.batch * bundles,
               .pairs = most_pairs(problem, plan),
               .shortest_piece = std::max(kShortestPiece / plan.cols, kTileKeys)},
              pieces) {}

  const AttentionProblem& problem;
  /// Of each sequence.
  std::int64_t bundles;
  KeySplit<T> split;
};

template <class T>
class Worker {
 public:
  Worker(const Work<T>& work, const Plan& plan, Scratch& scratch)
      : work_(work),
        plan_(plan),
        problem_(work.problem),
        q_(scratch.tile<T>(most_pairs(problem_, plan), problem_.head_size)),
        scores_(scratch.tile<T>(q_.rows, plan.rows)),
        k_(scratch.tile<T>(kStripeKeys, problem_.head_size)),
        v_(scratch.tile<T>(kStripeKeys, problem_.value_size)),
        softmax_(Per::row, q_.rows, scratch),
        own_(q_.rows, problem_.value_size, scratch) {}

  void operator()(std::int64_t task) {
    select_bundle(work_.split.block_of(task));
    if (bundle_.rows == 0) return;
    work_.split.run(task, bundle_, own_, [&](RowRange keys, const WeightedSums<T>& sums) {
      piece_ = keys;
      load_queries(q_, problem_.q, bundle_);
      softmax_.reset(bundle_.size());
      const Tile<T> out = sums.values.row_range(0, bundle_.size());
      clear(out);
      for_each_piece(keys, plan_.rows, [&](RowRange tile) { accumulate(tile, out); });
      sums.record(softmax_, bundle_.size());
    });
  }

 private:
  void select_bundle(std::int64_t number) {
    const std::int64_t sequence = number / work_.bundles;
    const std::int64_t kv_head = number % work_.bundles * plan_.cols;
    const RowRange queries = problem_.queries[sequence];
    kv_heads_ = std::min(plan_.cols, problem_.kv_heads - kv_head);
    bundle_ = {.sequence = sequence,
               .queries = queries,
               .keys = problem_.keys[sequence],
               .kv_head = kv_head,
               .first_head = kv_head * group_of(problem_),
               .heads = kv_heads_ * group_of(problem_),
               .rows = queries.length};
  }

  void accumulate(RowRange keys, Tile<T> out) {
    const Tile<T> scores = scores_.first(bundle_.size(), keys.length);
    clear(scores);
    for_each_stripe(problem_.k, keys, k_, [&](RowRange pairs, std::int64_t column, Tile<T> k) {
      simd_.add_dots(rows_of(scores, pairs).col_range(column, k.rows), rows_of(q_, pairs).operand(),
                     k.operand(), k.cols);
    });
    scale_by(problem_.scale, scores);
    if (problem_.softcap != 0) simd_.softcap(scores, problem_.softcap);
    apply_window(scores, keys);

    if (softmax_.absorb(scores)) {
      simd_.combine(Combine::multiply, out, Operand<T>::per_row(softmax_.corrections()));
    }
    for_each_stripe(problem_.v, keys, v_, [&](RowRange pairs, std::int64_t column, Tile<T> v) {
      simd_.multiply(rows_of(out, pairs),
                     rows_of(scores, pairs).col_range(column, v.rows).operand(), v.operand(),
                     v.rows, true);
    });
  }

  static Tile<T> rows_of(Tile<T> tile, RowRange pairs) {
    return tile.row_range(pairs.start, pairs.length);
  }

  /// Calls visit(a key head's pairs, the stripe's place among `keys`, its rows of `tensor`).
  template <class Visit>
  void for_each_stripe(const Strided<4>& tensor, RowRange keys, Tile<T> spare,
                       const Visit& visit) const {
    const std::int64_t pairs = bundle_.size() / kv_heads_;
    for_each_piece(keys, kStripeKeys, [&](RowRange stripe) {
      KeyTile tile;
      tile.append(stripe);
      const RowRange next = overlap({end_of(stripe), kStripeKeys}, piece_);
      QueryBlock head = bundle_;
      for (std::int64_t n = 0; n < kv_heads_; ++n, ++head.kv_head) {
        for_each_key_matrix(problem_, tensor, head, next, [&](const auto& matrix, RowRange rows) {
          RowSpans(matrix, rows.length, spare.cols).prefetch(rows.length);
        });
        visit(RowRange{n * pairs, pairs}, stripe.start - keys.start,
              view_keys(spare, problem_, tensor, head, tile));
      }
    });
  }

  void apply_window(Tile<T> scores, RowRange keys) const {
    constexpr T kHidden = -std::numeric_limits<T>::infinity();
    for (std::int64_t i = 0; i < bundle_.rows; ++i) {
      const std::int64_t position = bundle_.position(problem_) + i;
      const RowRange seen =
          overlap(problem_.visible_keys(position, position, bundle_.keys.length), keys);
      if (seen.length == keys.length) continue;
      const std::int64_t first = seen.length > 0 ? seen.start - keys.start : 0;
      for (std::int64_t pair = i; pair < scores.rows; pair += bundle_.rows) {
        T* row = scores.row(pair);
        std::fill(row, row + first, kHidden);
        std::fill(row + first + seen.length, row + keys.length, kHidden);
      }
    }
  }

  const Work<T>& work_;
  const Plan& plan_;
  const AttentionProblem& problem_;
  const Primitives<T>& simd_ = simd<T>();
  Tile<T> q_, scores_, k_, v_;
  OnlineSoftmax<T> softmax_;
  WeightedSums<T> own_;

  /// All the queries of the bundle's heads, the number of its key heads, and the task's keys.
  QueryBlock bundle_;
  std::int64_t kv_heads_ = 0;
  RowRange piece_;
};

const char* reject(const AttentionProblem& problem, const Device&) {
  if (problem.queries.max_length * group_of(problem) > kFewPairs) return "too many queries";
  if (problem.bias || problem.mask || problem.alibi_slopes || problem.dropout || problem.layout) {
    return "takes no bias, mask, ALiBi, dropout or layout";
  }
  return nullptr;
}

std::vector<Config> configs(const AttentionProblem& problem, const Device& device) {
  const std::int64_t workers = workers_for(multiply_adds(problem), kMultiplyAddsPerThread, device);
  const auto config = [&](std::int64_t bundle) {
    const Plan plan{.workers = workers, .rows = kTileKeys, .cols = bundle};
    return with_float_type(problem.q.dtype, [&]<class T>(T) {
      const Work<T> work(problem, plan, nullptr);
      Config result = make_config<Worker<T>>(concat("heads", bundle), work, plan);
      result.workspace_size += work.split.bytes();
      return result;
    });
  };
  const std::int64_t even = ceil_div(problem.kv_heads, ceil_div(problem.kv_heads, kLargestBundle));
  if (even == 1) return {config(1)};
  const bool side_by_side = std::abs(problem.k.stride[2]) < std::abs(problem.k.stride[1]);
  return {config(side_by_side ? even : 1), config(side_by_side ? 1 : even)};
}

void launch(const AttentionProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  const Plan plan = Plan::from(config);
  clear_padded_queries(problem, plan.workers);
  with_float_type(problem.q.dtype, [&]<class T>(T) {
    const Work<T> work(problem, plan, workspace + plan.workers * plan.share);
    run_tasks<Worker<T>>(work, plan, workspace, work.split.tasks());
  });
}

}  // namespace

extern const Kernel<AttentionProblem> kDecodeAttention{
    .name = "decode", .reject = reject, .configs = configs, .launch = launch};

}  // namespace kops::cpu
