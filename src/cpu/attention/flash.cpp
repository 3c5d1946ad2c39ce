// Flash attention. Takes any problem.
//
// A task owns `plan.cols` (head, query) pairs, and walks the keys that its window shows in tiles of
// `plan.rows`. Everything is held transposed, with one pair to a column:
//   scores [key, pair]      = k [key, channel] @ q [channel, pair]
//   out    [channel, pair] += transposed(v [key, channel]) @ weights [key, pair]
// So keys and values need no transposition, and the softmax never adds across a vector's lanes.
// The weights stay in f32 (f64 for f64).
//
// Under a layout a task's queries lie in one block row, and its tiles gather that row's blocks. So
// no hidden block is read or computed, and nothing needs masking.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "cpu/attention/block_rows.hpp"
#include "cpu/attention/padding.hpp"
#include "cpu/attention/scorer.hpp"
#include "cpu/kernels.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"

namespace kops::cpu {
namespace {

constexpr double kMultiplyAddsPerThread = 1 << 18;

/// What turns a query's weighted sum of values into its result.
struct Normaliser {
  double factor, lse;
};

/// The keys' weights are exp(score - shift) and add up to `sum`. A missing sink is -inf.
Normaliser normalise(double shift, double sum, double sink) {
  if (sum == 0) return {0, sink};
  const double top = std::max(shift, sink);
  const double rescale = std::exp(shift - top);
  const double total = sum * rescale + std::exp(sink - top);
  return {rescale / total, top + std::log(total)};
}

template <class T>
class Worker {
 public:
  Worker(const QueryBlocks& blocks, const Plan& plan, Scratch& scratch)
      : blocks_(blocks),
        problem_(blocks.problem),
        scorer_(problem_, plan, scratch),
        k_(scratch.tile<T>(plan.rows, problem_.head_size)),
        v_(scratch.tile<T>(plan.rows, problem_.value_size)),
        out_(scratch.tile<T>(problem_.value_size, plan.cols)),
        out_rows_(scratch.tile<T>(plan.cols, problem_.value_size)),
        softmax_(Per::column, plan.cols, scratch),
        factors_(scratch.array<T>(plan.cols)) {}

  void operator()(std::int64_t task) {
    block_ = blocks_[task];
    scorer_.start(block_);
    softmax_.reset(block_.size());
    const Tile<T> out = out_.first(out_.rows, block_.size());
    clear(out);
    for_each_key_tile(problem_, block_, block_.all_keys(), k_.rows,
                      [&](const KeyTile& keys) { accumulate(out, keys); });

    const Tile<T> pairs = transpose_into(out_rows_, out);
    for (std::int64_t h = 0; h < block_.heads; ++h) {
      finish_head(block_.first_head + h, h * block_.rows, head_part(pairs, block_, h));
    }
    store_queries(problem_.out, block_, pairs);
  }

 private:
  void accumulate(Tile<T> out, const KeyTile& keys) {
    const Tile<T> scores = scorer_.multiply(load_keys(k_, problem_, problem_.k, block_, keys));
    scorer_.finish(scores, keys);
    if (softmax_.absorb(scores)) simd_.combine(Combine::multiply, out, softmax_.corrections());
    if (problem_.dropout) simd_.combine(Combine::multiply, scores, scorer_.dropout_factors(keys));
    const Tile<T> v = load_keys(v_, problem_, problem_.v, block_, keys);
    simd_.multiply(out, v.operand().transposed(), scores.operand(), keys.size(), true);
  }

  /// Normalises one head's rows, and writes their lse.
  void finish_head(std::int64_t head, std::int64_t first_pair, Tile<T> rows) const {
    const double sink = problem_.sinks ? read_float(problem_.sinks.at(head), problem_.sinks.dtype)
                                       : -std::numeric_limits<double>::infinity();
    const std::int64_t first_row = block_.first_row();
    for (std::int64_t i = 0; i < rows.rows; ++i) {
      const double sum = softmax_.sum(first_pair + i);
      const auto [factor, lse] = normalise(softmax_.shift(first_pair + i), sum, sink);
      factors_[i] = static_cast<T>(factor);
      // A query that sees nothing gives zeros even if a hidden value is NaN.
      if (sum == 0) clear(rows.row_range(i, 1));
      if (problem_.lse) {
        const auto value = static_cast<T>(lse);
        std::memcpy(problem_.lse.at(block_.sequence, head, first_row + i), &value, sizeof(T));
      }
    }
    simd_.combine(Combine::multiply, rows, Operand<T>::per_row(factors_));
  }

  const QueryBlocks& blocks_;
  const AttentionProblem& problem_;
  const Primitives<T>& simd_ = simd<T>();
  Scorer<T> scorer_;
  Tile<T> k_, v_;
  /// The weighted sums of values, [channel, pair] and [pair, channel].
  Tile<T> out_, out_rows_;
  OnlineSoftmax<T> softmax_;
  /// One value for each pair.
  T* factors_;

  QueryBlock block_;
};

/// The workspace holds the workers' shares and then the index of the blocks.
std::vector<Config> configs(const AttentionProblem& problem, const Device& device) {
  const std::int64_t workers = workers_for(multiply_adds(problem), kMultiplyAddsPerThread, device);
  const auto config = [&](std::int64_t pairs, std::int64_t keys) {
    Config result = with_float_type(problem.q.dtype, [&]<class T>(T) {
      return make_config<Worker<T>>(concat("q", pairs, "_k", keys), QueryBlocks(problem, pairs),
                                    {.workers = workers, .rows = keys, .cols = pairs});
    });
    result.workspace_size += problem.batch * sizeof(std::int64_t);
    return result;
  };
  return {config(64, 128), config(64, 64), config(128, 128)};
}

void launch(const AttentionProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  const Plan plan = Plan::from(config);
  clear_padded_queries(problem, plan.workers);
  QueryBlocks blocks(problem, plan.cols);
  const std::int64_t tasks =
      blocks.index(reinterpret_cast<std::int64_t*>(workspace + plan.workers * plan.share));
  with_float_type(problem.q.dtype,
                  [&]<class T>(T) { run_tasks<Worker<T>>(blocks, plan, workspace, tasks); });
}

}  // namespace

constinit const Kernel<AttentionProblem> kFlashAttention{
    .name = "flash", .configs = configs, .launch = launch};

}  // namespace kops::cpu
