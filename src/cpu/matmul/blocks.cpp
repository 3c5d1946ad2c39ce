#include "cpu/matmul/blocks.hpp"

#include <utility>

namespace kops::cpu {
namespace {

/// The epilogue takes several passes, so it works on a few rows that stay in the L1 cache.
constexpr std::int64_t kStripRows = 8;

/// With this many blocks each, one more for some workers hardly matters.
constexpr std::int64_t kAmpleBlocksPerWorker = 8;

template <class T>
void store_unless_there(const Strided<2>& out, Tile<T> sums) {
  if (out.data != sums.strided().data) simd<T>().store(out, sums);
}

}  // namespace

MatmulProblem transposed(const MatmulProblem& problem) {
  MatmulProblem result = problem;
  std::swap(result.m, result.n);
  std::swap(result.scale_a, result.scale_b);
  result.a = transposed(problem.b);
  result.b = transposed(problem.a);
  result.out = transposed(problem.out);
  result.bias = transposed(problem.bias);
  for (auto& strides : result.batches.stride) {
    std::swap(strides[MatmulProblem::kA], strides[MatmulProblem::kB]);
  }
  return result;
}

std::int64_t block_count(const MatmulProblem& problem, const Plan& plan) {
  return problem.batches.count * ceil_div(problem.m, plan.rows) * ceil_div(problem.n, plan.cols);
}

Plan fit_blocks(const MatmulProblem& problem, Plan plan, BlockUnits units) {
  std::int64_t row_cuts = ceil_div(problem.m, plan.rows);
  std::int64_t col_cuts = ceil_div(problem.n, plan.cols);
  while (true) {
    plan.rows = std::min(round_up(ceil_div(problem.m, row_cuts), units.rows), problem.m);
    const std::int64_t even_cols = ceil_div(problem.n, col_cuts);
    const bool is_near = round_up(even_cols, units.cols) - even_cols <= even_cols / 16;
    plan.cols = std::min(round_up(even_cols, is_near ? units.cols : units.fine_cols), problem.n);
    const std::int64_t blocks = block_count(problem, plan);
    if (blocks % plan.workers == 0 || blocks >= kAmpleBlocksPerWorker * plan.workers) break;

    // Short blocks are not worth packing `b` for, and narrow ones read `a` too often.
    const bool can_cut_rows = plan.rows > 4 * units.rows;
    const bool can_cut_cols = plan.cols > units.cols;
    if (!can_cut_rows && !can_cut_cols) break;
    ++(can_cut_rows && (!can_cut_cols || plan.rows > 2 * plan.cols) ? row_cuts : col_cuts);
  }
  plan.workers = std::min(plan.workers, block_count(problem, plan));
  plan.depth = std::min(plan.depth, problem.k);
  return plan;
}

Block::Block(const MatmulProblem& problem, const Plan& plan, std::int64_t task) {
  // Takes a block's place along one axis from `task`. Small matrices are spared the divisions.
  const auto take_start = [&](std::int64_t extent, std::int64_t size) -> std::int64_t {
    if (size >= extent) return 0;
    const std::int64_t blocks = ceil_div(extent, size);
    return std::exchange(task, task / blocks) % blocks * size;
  };
  const std::int64_t j = take_start(problem.n, plan.cols);
  const std::int64_t i = take_start(problem.m, plan.rows);
  const auto offsets = problem.batches.offsets(task);

  rows = std::min(plan.rows, problem.m - i);
  cols = std::min(plan.cols, problem.n - j);
  out = corner(problem.out.shifted(offsets[MatmulProblem::kOut]), i, j);
  a = corner(problem.a.shifted(offsets[MatmulProblem::kA]), i, 0);
  b = corner(problem.b.shifted(offsets[MatmulProblem::kB]), 0, j);
  if (problem.bias) bias = corner(problem.bias.shifted(offsets[MatmulProblem::kBias]), i, j);
  if (problem.scale_a) scale_a = corner(transposed(stacked(problem.scale_a, 0)), i, j);
  if (problem.scale_b) scale_b = corner(stacked(problem.scale_b, 0), i, j);
}

template <class T>
Epilogue<T>::Epilogue(const MatmulProblem& problem, const Plan& plan, Scratch& scratch)
    : problem_(problem),
      is_bare_(std::is_integral_v<T> ? problem.out.dtype == DType::i32
                                     : problem.alpha == 1 && problem.beta == 0 && !problem.bias &&
                                           !problem.scale_a && !problem.scale_b &&
                                           problem.activation == Activation::none),
      spare_(scratch.tile<Real>(is_bare_ ? 0 : std::min(kStripRows, plan.rows), plan.cols)),
      converted_(scratch.tile<Real>(std::is_integral_v<T> ? spare_.rows : 0, plan.cols)) {}

template <class T>
void Epilogue<T>::operator()(const Block& block, std::int64_t first_row, Tile<T> sums) const {
  if (is_bare_) return store_unless_there(corner(block.out, first_row, 0), sums);
  for (std::int64_t row = 0; row < sums.rows; row += kStripRows) {
    const Tile<T> strip = sums.row_range(row, std::min(kStripRows, sums.rows - row));
    if constexpr (std::is_integral_v<T>) {
      const Tile<Real> converted = converted_.first(strip.rows, strip.cols);
      simd<Real>().load(converted, strip.strided());
      finish_strip(block, first_row + row, converted);
    } else {
      finish_strip(block, first_row + row, strip);
    }
  }
}

template <class T>
void Epilogue<T>::finish_strip(const Block& block, std::int64_t row, Tile<Real> strip) const {
  const Primitives<Real>& primitives = simd<Real>();
  const auto combine = [&](Combine how, const Strided<2>& term) {
    if (term) combine_with(how, strip, corner(term, row, 0), spare_);
  };
  const Strided<2> out = corner(block.out, row, 0);

  combine(Combine::multiply, block.scale_a);
  combine(Combine::multiply, block.scale_b);
  scale_by(problem_.alpha, strip);
  if (problem_.beta != 0) {
    const Tile<Real> previous = spare_.first(strip.rows, strip.cols);
    primitives.load(previous, out);
    scale_by(problem_.beta, previous);
    primitives.combine(Combine::add, strip, previous.operand());
  }
  combine(Combine::add, block.bias);
  primitives.activate(problem_.activation, strip);
  store_unless_there(out, strip);
}

template class Epilogue<float>;
template class Epilogue<double>;
template class Epilogue<std::int32_t>;

}  // namespace kops::cpu
