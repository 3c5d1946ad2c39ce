// A block-sparse matrix times a dense one. Takes any problem.
//
// A task owns `plan.cols` columns of `plan.rows` block rows of `out`. It packs the dense rows that
// a block needs when it first meets them, and keeps them for the block rows that follow. A block
// row is summed in the layout's order, so `plan.rows`, which follows the thread count, never
// changes a result.
#include <algorithm>
#include <utility>

#include "core/kernel.hpp"
#include "core/sparse_matmul_problem.hpp"
#include "cpu/sparse/products.hpp"

namespace kops::cpu {
namespace {

/// Enough to even out block rows of unequal length. More would only pack the same panel again.
constexpr std::int64_t kTasksPerWorker = 4;

std::int64_t panel_count(const DsdProblem& problem, std::int64_t cols) {
  return problem.batch * problem.heads * ceil_div(problem.n, cols);
}

std::int64_t tasks_of_panel(const DsdProblem& problem, const Plan& plan) {
  return ceil_div<std::int64_t>(problem.walk().lines.count, plan.rows);
}

/// Some columns of a dense matrix, as a direct-mapped cache of its rows in parts a block tall.
template <class T>
class Panel {
 public:
  Panel(Packing<T> packing, const BlockLines& lines, std::int64_t cols, Scratch& scratch)
      : packing_(packing),
        size_(lines.block_size),
        words_(packing.words(size_)),
        // Odd, so that the columns of a strided layout spread over all the slots.
        slots_(std::min<std::int64_t>(lines.width, (kMostRows / size_) | 1)),
        held_(scratch.array<std::int32_t>(slots_)),
        rows_(scratch.tile<T>(slots_ * words_, cols)) {}

  void start(const Strided<2>& dense, std::int64_t cols) {
    dense_ = dense;
    rows_.cols = cols;
    std::fill_n(held_, slots_, -1);
  }

  /// The rows that go with a block column. They last until the next call.
  Operand<T> rows_for(std::int32_t column) {
    const std::int64_t slot = column % slots_;
    const Tile<T> part = rows_.row_range(slot * words_, words_);
    if (std::exchange(held_[slot], column) != column) {
      packing_.right(part, corner(dense_, column * size_, 0), size_);
    }
    return part.operand();
  }

 private:
  /// Bounds the workspace, at a size that has outgrown the L2 cache anyway.
  static constexpr std::int64_t kMostRows = 8192;

  Packing<T> packing_;
  std::int64_t size_, words_, slots_;
  /// The block column in each slot, or -1.
  std::int32_t* held_;
  Tile<T> rows_;
  Strided<2> dense_;
};

template <class T>
class Worker {
 public:
  Worker(const DsdProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        plan_(plan),
        lines_(problem.walk().lines),
        size_(lines_.block_size),
        packing_(plan.variant),
        blocks_(packing_, size_, size_, scratch),
        panel_(packing_, lines_, plan.cols, scratch),
        sums_(scratch.tile<T>(size_, plan.cols)) {}

  void operator()(std::int64_t task) {
    const std::int64_t panel = task / tasks_of_panel(problem_, plan_);
    const std::int64_t panels_of_matrix = ceil_div(problem_.n, plan_.cols);
    const std::int64_t j = panel % panels_of_matrix * plan_.cols;
    const std::int64_t cols = std::min(plan_.cols, problem_.n - j);
    head_ = panel / panels_of_matrix % problem_.heads;
    entry_ = panel / panels_of_matrix / problem_.heads;
    panel_.start(matrix_at(problem_.dense, entry_, head_, 0, j), cols);

    const Tile<T> sums = sums_.first(size_, cols);
    const std::int64_t first = task % tasks_of_panel(problem_, plan_) * plan_.rows;
    const std::int64_t end = std::min<std::int64_t>(first + plan_.rows, lines_.count);
    for (std::int64_t line = first; line < end; ++line) {
      sum_line(sums, lines_.entries(head_, static_cast<int>(line)));
      simd<T>().store(matrix_at(problem_.out, entry_, head_, line * size_, j), sums);
    }
  }

 private:
  void sum_line(Tile<T> sums, BlockLines::Entries line) {
    if (line.size() == 0) clear(sums);
    for (int block = line.begin; block < line.end; ++block) {
      const Strided<2> left = matrix_at(problem_.sparse, entry_, lines_.block_index(head_, block));
      const Operand<T> right = panel_.rows_for(lines_.across[block]);
      packing_.multiply(sums, blocks_(left, size_), right, size_, block > line.begin);
    }
  }

  const DsdProblem& problem_;
  const Plan& plan_;
  const BlockLines& lines_;
  std::int64_t size_;
  Packing<T> packing_;
  LeftOperands<T> blocks_;
  Panel<T> panel_;
  Tile<T> sums_;

  std::int64_t entry_ = 0, head_ = 0;
};

std::vector<Config> configs(const DsdProblem& problem, const Device& device) {
  const std::int64_t workers =
      product_workers(*problem.layout, problem.batch * problem.heads, problem.n, device);
  const auto config = [&](std::int64_t cols, std::int64_t group) {
    const std::int64_t cuts =
        workers == 1 ? 1 : ceil_div(workers * kTasksPerWorker, panel_count(problem, cols));
    const Plan plan{.workers = workers,
                    .rows = ceil_div<std::int64_t>(problem.walk().lines.count, cuts),
                    .cols = std::min(cols, problem.n),
                    .variant = group};
    return with_float_type(problem.out.dtype, [&]<class T>(T) {
      return make_config<Worker<T>>(concat(config_prefix(group), "n", cols), problem, plan);
    });
  };
  return product_configs(problem.dense.dtype, 128, 64, config);
}

void launch(const DsdProblem& problem, const Config& config, std::byte* workspace, const Device&) {
  const Plan plan = Plan::from(config);
  const std::int64_t tasks = panel_count(problem, plan.cols) * tasks_of_panel(problem, plan);
  with_float_type(problem.out.dtype,
                  [&]<class T>(T) { run_tasks<Worker<T>>(problem, plan, workspace, tasks); });
}

}  // namespace

extern const Kernel<DsdProblem> kPanelDsd{.name = "panel", .configs = configs, .launch = launch};

}  // namespace kops::cpu
