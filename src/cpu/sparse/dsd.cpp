// A block-sparse matrix times a dense one. Takes any problem.
//
// A task owns `plan.cols` columns of `plan.rows` block rows of `out`. It packs those columns of the
// dense matrix once, at their full height, so that each block multiplies rows that are already
// converted and lie together. A block row is summed in the layout's order, so `plan.rows`, which
// follows the thread count, never changes a result.
#include <algorithm>

#include "core/sparse_matmul_problem.hpp"
#include "cpu/kernels.hpp"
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

template <class T>
class Worker {
 public:
  Worker(const DsdProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        plan_(plan),
        lines_(problem.walk().lines),
        size_(lines_.block_size),
        blocks_(size_, size_, scratch),
        panel_(scratch.tile<T>(lines_.width * size_, plan.cols)),
        sums_(scratch.tile<T>(size_, plan.cols)) {}

  void operator()(std::int64_t task) {
    const std::int64_t panel = task / tasks_of_panel(problem_, plan_);
    const std::int64_t panels_of_matrix = ceil_div(problem_.n, plan_.cols);
    const std::int64_t j = panel % panels_of_matrix * plan_.cols;
    const std::int64_t cols = std::min(plan_.cols, problem_.n - j);
    head_ = panel / panels_of_matrix % problem_.heads;
    entry_ = panel / panels_of_matrix / problem_.heads;
    simd<T>().load(panel_.first(panel_.rows, cols), matrix_at(problem_.dense, entry_, head_, 0, j));

    const Tile<T> sums = sums_.first(size_, cols);
    const std::int64_t first = task % tasks_of_panel(problem_, plan_) * plan_.rows;
    const std::int64_t end = std::min<std::int64_t>(first + plan_.rows, lines_.count);
    for (std::int64_t line = first; line < end; ++line) {
      sum_line(sums, lines_.entries(head_, static_cast<int>(line)));
      simd<T>().store(matrix_at(problem_.out, entry_, head_, line * size_, j), sums);
    }
  }

 private:
  void sum_line(Tile<T> sums, BlockLines::Entries line) const {
    if (line.size() == 0) clear(sums);
    for (int block = line.begin; block < line.end; ++block) {
      const Strided<2> left = matrix_at(problem_.sparse, entry_, lines_.block_index(head_, block));
      const Tile<T> right = panel_.row_range(lines_.across[block] * size_, size_);
      simd<T>().multiply(sums, blocks_(left, size_), right.operand(), size_, block > line.begin);
    }
  }

  const DsdProblem& problem_;
  const Plan& plan_;
  const BlockLines& lines_;
  std::int64_t size_;
  LeftOperands<T> blocks_;
  Tile<T> panel_, sums_;

  std::int64_t entry_ = 0, head_ = 0;
};

std::vector<Config> configs(const DsdProblem& problem, const Device& device) {
  const std::int64_t workers =
      product_workers(*problem.layout, problem.batch * problem.heads, problem.n, device);
  const auto config = [&](std::int64_t cols) {
    const std::int64_t cuts =
        workers == 1 ? 1 : ceil_div(workers * kTasksPerWorker, panel_count(problem, cols));
    const Plan plan{.workers = workers,
                    .rows = ceil_div<std::int64_t>(problem.walk().lines.count, cuts),
                    .cols = std::min(cols, problem.n)};
    return with_float_type(problem.out.dtype, [&]<class T>(T) {
      return make_config<Worker<T>>(concat("n", cols), problem, plan);
    });
  };
  return {config(64), config(128)};
}

void launch(const DsdProblem& problem, const Config& config, std::byte* workspace, const Device&) {
  const Plan plan = Plan::from(config);
  const std::int64_t tasks = panel_count(problem, plan.cols) * tasks_of_panel(problem, plan);
  with_float_type(problem.out.dtype,
                  [&]<class T>(T) { run_tasks<Worker<T>>(problem, plan, workspace, tasks); });
}

}  // namespace

constinit const Kernel<DsdProblem> kPanelDsd{.name = "panel", .configs = configs, .launch = launch};

}  // namespace kops::cpu
