// Merges partial attention results. Takes any problem.
//
// A task owns up to `plan.rows` rows of one head. A softmax over the parts' lse gives each part's
// weight. It reads all its parts before it writes, which makes merging in place safe.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/kernel.hpp"
#include "core/merge_problem.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"

namespace kops::cpu {
namespace {

constexpr double kElementsPerThread = 1 << 16;
/// Two tiles of this size stay in the first-level cache.
constexpr std::int64_t kTileElements = 2048;

template <class T>
class Worker {
 public:
  Worker(const MergeProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        lses_(scratch.tile<T>(problem.part_count, plan.rows)),
        weights_(scratch.tile<T>(problem.part_count, plan.rows)),
        part_(scratch.tile<T>(plan.rows, problem.channels)),
        sums_(scratch.tile<T>(plan.rows, problem.channels)),
        softmax_(Per::column, plan.rows, scratch),
        factors_(scratch.array<T>(plan.rows)) {}

  void operator()(std::int64_t task) {
    const std::int64_t row_blocks = ceil_div(problem_.rows, sums_.rows);
    head_ = task % problem_.heads;
    first_row_ = task / problem_.heads % row_blocks * sums_.rows;
    entry_ = task / problem_.heads / row_blocks;
    rows_ = std::min(sums_.rows, problem_.rows - first_row_);

    weigh_parts();
    const Tile<T> sums = sums_.row_range(0, rows_);
    clear(sums);
    for (int part = 0; part < problem_.part_count; ++part) {
      simd_.combine(Combine::add, sums, weighted_rows(part).operand());
    }
    store_results(sums);
  }

 private:
  /// The task's values of an lse, as a matrix of one row.
  [[nodiscard]] Strided<2> lse_row(const Strided<3>& lse) const {
    return {lse.at(entry_, head_, first_row_), lse.dtype, {0, lse.stride[2]}, true};
  }

  void weigh_parts() {
    const Tile<T> lses = lses_.first(lses_.rows, rows_);
    const Tile<T> weights = weights_.first(lses_.rows, rows_);
    for (int part = 0; part < problem_.part_count; ++part) {
      simd_.load(lses.row_range(part, 1), lse_row(problem_.parts[part].lse));
    }
    simd_.load(weights, lses.strided());
    softmax_.reset(rows_);
    softmax_.absorb(weights);
  }

  [[nodiscard]] Tile<T> weighted_rows(int part) const {
    const Tile<T> rows = part_.row_range(0, rows_);
    simd_.load(rows, head_rows(problem_.parts[part].out, entry_, first_row_, head_));
    for (std::int64_t i = 0; i < rows_; ++i) {
      // A weight of zero would still let a NaN through.
      if (lses_.row(part)[i] == -std::numeric_limits<T>::infinity()) clear(rows.row_range(i, 1));
    }
    simd_.combine(Combine::multiply, rows, Operand<T>::per_row(weights_.row(part)));
    return rows;
  }

  void store_results(Tile<T> sums) const {
    const Tile<T> lse = lses_.first(1, rows_);
    for (std::int64_t i = 0; i < rows_; ++i) {
      const double sum = softmax_.sum(i);
      factors_[i] = static_cast<T>(sum == 0 ? 0 : 1 / sum);
      lse.data[i] = static_cast<T>(softmax_.shift(i) + std::log(sum));
    }
    simd_.combine(Combine::multiply, sums, Operand<T>::per_row(factors_));
    store_rounded(head_rows(problem_.out, entry_, first_row_, head_), sums);
    if (problem_.lse) store_rounded(lse_row(problem_.lse), lse);
  }

  const MergeProblem& problem_;
  const Primitives<T>& simd_ = simd<T>();
  /// [part, row]
  Tile<T> lses_, weights_;
  /// [row, channel]
  Tile<T> part_, sums_;
  OnlineSoftmax<T> softmax_;
  T* factors_;

  std::int64_t entry_ = 0, head_ = 0, first_row_ = 0, rows_ = 0;
};

/// Only double tiles can hold f64, whichever tensor has it.
DType tile_type(const MergeProblem& problem) {
  const auto is_wide = [](const MergeProblem::Part& part) {
    return part.out.dtype == DType::f64 || part.lse.dtype == DType::f64;
  };
  const auto parts = std::span(problem.parts).first(problem.part_count);
  return std::ranges::any_of(parts, is_wide) ? DType::f64 : problem.out.dtype;
}

std::vector<Config> configs(const MergeProblem& problem, const Device& device) {
  const std::int64_t width = std::max(problem.channels, kWidestVector);
  const double elements = static_cast<double>(problem.entries * problem.rows * problem.heads) *
                          width * problem.part_count;
  const Plan plan{.workers = workers_for(elements, kElementsPerThread, device),
                  .rows = std::clamp<std::int64_t>(kTileElements / width, 1, problem.rows)};
  return {with_float_type(tile_type(problem),
                          [&]<class T>(T) { return make_config<Worker<T>>("", problem, plan); })};
}

void launch(const MergeProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  const Plan plan = Plan::from(config);
  const std::int64_t tasks = problem.entries * ceil_div(problem.rows, plan.rows) * problem.heads;
  with_float_type(tile_type(problem),
                  [&]<class T>(T) { run_tasks<Worker<T>>(problem, plan, workspace, tasks); });
}

}  // namespace

extern const Kernel<MergeProblem> kMergeRows{.name = "rows", .configs = configs, .launch = launch};

}  // namespace kops::cpu
