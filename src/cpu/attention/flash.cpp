// Flash attention. Takes any problem.
//
// A task owns `plan.cols` (head, query) pairs, and walks the keys that its window shows in tiles of
// `plan.rows`. Everything is held transposed, with one pair to a column:
//   scores [key, pair]      = k [key, channel] @ q [channel, pair]
//   out    [channel, pair] += transposed(v [key, channel]) @ weights [key, pair]
// So keys and values need no transposition, and the softmax never adds across a vector's lanes.
// The weights stay in f32 (f64 for f64).
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "cpu/attention/tasks.hpp"
#include "cpu/kernels.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"

namespace kops::cpu {
namespace {

constexpr double kMultiplyAddsPerThread = 1 << 18;

/// One element of any float type.
double read_float(std::byte* address, DType dtype) {
  std::array<double, kLineBytes / sizeof(double)> vector{};
  simd<double>().load({vector.data(), 1, 1, 0}, {address, dtype, {}, true});
  return vector[0];
}

/// The [row, channel] matrix of one head of q, k, v or out, from a given row on.
Strided<2> head_rows(const Strided<4>& tensor, std::int64_t entry, std::int64_t row,
                     std::int64_t head) {
  return {tensor.at(entry, row, head), tensor.dtype, {tensor.stride[1], tensor.stride[3]}, true};
}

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
        q_(scratch.tile<T>(problem_.head_size, plan.cols)),
        k_(scratch.tile<T>(plan.rows, problem_.head_size)),
        v_(scratch.tile<T>(plan.rows, problem_.value_size)),
        scores_(scratch.tile<T>(plan.rows, plan.cols)),
        out_(scratch.tile<T>(problem_.value_size, plan.cols)),
        terms_(scratch.tile<T>(problem_.bias || problem_.mask ? plan.rows : 0, plan.cols)),
        staging_(scratch.tile<T>(plan.cols,
                                 std::max({problem_.head_size, problem_.value_size, terms_.rows}))),
        softmax_(Per::column, plan.cols, scratch),
        query_offsets_(scratch.array<T>(plan.cols)),
        slopes_(scratch.array<T>(plan.cols)),
        factors_(scratch.array<T>(plan.cols)) {}

  void operator()(std::int64_t task) {
    block_ = blocks_[task];
    position_ =
        problem_.first_position(block_.queries.length, block_.keys.length) + block_.first_query;
    load_queries();
    softmax_.reset(block_.size());
    const Tile<T> out = out_.first(out_.rows, block_.size());
    clear(out);

    const auto [begin, length] =
        problem_.visible_keys(position_, position_ + block_.rows - 1, block_.keys.length);
    for (std::int64_t key = begin; key < begin + length; key += scores_.rows) {
      const std::int64_t count = std::min(scores_.rows, begin + length - key);
      const Tile<T> scores = score(key, count);
      if (softmax_.absorb(scores)) simd_.combine(Combine::multiply, out, softmax_.corrections());
      load_keys(v_.first(count, v_.cols), problem_.v, key);
      simd_.multiply(out, v_.operand().transposed(), scores.operand(), count, true);
    }
    store_results(out);
  }

 private:
  /// The block's rows of q or out, for one of its heads.
  [[nodiscard]] Strided<2> query_rows(const Strided<4>& tensor, std::int64_t head) const {
    return head_rows(tensor, block_.sequence, block_.queries.start + block_.first_query, head);
  }

  /// Fills a [channel or key, pair] tile from rows_of(head), which is [query, channel or key].
  template <class RowsOf>
  void load_transposed(Tile<T> to, const RowsOf& rows_of) const {
    const Tile<T> pairs = staging_.first(block_.size(), to.rows);
    for (std::int64_t h = 0; h < block_.heads; ++h) {
      simd_.load(pairs.row_range(h * block_.rows, block_.rows), rows_of(block_.first_head + h));
    }
    simd_.load(to, transposed(pairs.strided()));
  }

  void load_queries() {
    const Tile<T> q = q_.first(q_.rows, block_.size());
    load_transposed(q, [&](std::int64_t head) { return query_rows(problem_.q, head); });
    scale_by(problem_.scale, q);

    const Strided<2>& slopes = problem_.alibi_slopes;
    for (std::int64_t h = 0; h < block_.heads; ++h) {
      const double slope =
          slopes ? read_float(slopes.at(block_.sequence, block_.first_head + h), slopes.dtype) : 0;
      for (std::int64_t i = 0; i < block_.rows; ++i) {
        query_offsets_[h * block_.rows + i] = static_cast<T>(i);
        slopes_[h * block_.rows + i] = static_cast<T>(slope);
      }
    }
  }

  /// Fills `to` with the rows of k or v from `first_key` on, a page at a time.
  void load_keys(Tile<T> to, const Strided<4>& tensor, std::int64_t first_key) const {
    for (std::int64_t done = 0, run = 0; done < to.rows; done += run) {
      const KeySlot slot = problem_.key_slot(block_.sequence, block_.keys, first_key + done);
      run = to.rows - done;
      if (problem_.page_table) run = std::min(run, problem_.page_size - slot.row);
      simd_.load(to.row_range(done, run), head_rows(tensor, slot.entry, slot.row, block_.kv_head));
    }
  }

  /// The finished scores of `count` keys.
  [[nodiscard]] Tile<T> score(std::int64_t first_key, std::int64_t count) const {
    const Tile<T> scores = scores_.first(count, block_.size());
    load_keys(k_.first(count, k_.cols), problem_.k, first_key);
    simd_.multiply(scores, k_.operand(), q_.operand(), problem_.head_size, false);
    if (problem_.softcap != 0) simd_.softcap(scores, problem_.softcap);
    if (problem_.bias) apply_term(Combine::add, scores, problem_.bias, first_key);
    apply_positions(scores, first_key);
    if (problem_.mask) apply_term(Combine::mask, scores, problem_.mask, first_key);
    return scores;
  }

  /// Applies the bias or the mask.
  void apply_term(Combine how, Tile<T> scores, const Strided<4>& term,
                  std::int64_t first_key) const {
    const Tile<T> values = terms_.first(scores.rows, scores.cols);
    load_transposed(values, [&](std::int64_t head) {
      std::byte* first = term.at(block_.sequence, head, block_.first_query, first_key);
      return Strided<2>{first, term.dtype, {term.stride[2], term.stride[3]}, true};
    });
    simd_.combine(how, scores, values.operand());
  }

  /// Applies ALiBi and the window. Offsets within a tile are small, and so exact as floats.
  void apply_positions(Tile<T> scores, std::int64_t first_key) const {
    const std::int64_t distance = position_ - first_key;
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

  void store_results(Tile<T> out) const {
    const Tile<T> pairs = staging_.first(out.cols, out.rows);
    simd_.load(pairs, transposed(out.strided()));
    for (std::int64_t h = 0; h < block_.heads; ++h) {
      store_head(block_.first_head + h, h * block_.rows,
                 pairs.row_range(h * block_.rows, block_.rows));
    }
  }

  void store_head(std::int64_t head, std::int64_t first_pair, Tile<T> rows) const {
    const double sink = problem_.sinks ? read_float(problem_.sinks.at(head), problem_.sinks.dtype)
                                       : -std::numeric_limits<double>::infinity();
    const std::int64_t first_row = block_.queries.start + block_.first_query;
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
    simd_.store(query_rows(problem_.out, head), rows);
  }

  const QueryBlocks& blocks_;
  const AttentionProblem& problem_;
  const Primitives<T>& simd_ = simd<T>();
  Tile<T> q_, k_, v_, scores_, out_;
  /// The bias or the mask, laid out like the scores.
  Tile<T> terms_;
  /// One row for each pair: what is on its way to or from a transposed tile.
  Tile<T> staging_;
  OnlineSoftmax<T> softmax_;
  /// One value for each pair.
  T *query_offsets_, *slopes_, *factors_;

  QueryBlock block_;
  /// Of the block's first query among the keys.
  std::int64_t position_ = 0;
};

/// A guess from the shapes. A lone query costs as much as a whole vector of them.
double multiply_adds(const AttentionProblem& problem) {
  const double pairs = static_cast<double>(problem.queries.expected_length) * problem.heads;
  return static_cast<double>(problem.batch) *
         std::max<double>(pairs, kWidestVector * problem.kv_heads) *
         (problem.keys.expected_length + 1) * (problem.head_size + problem.value_size + 1);
}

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
