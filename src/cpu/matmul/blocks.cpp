#include "cpu/matmul/blocks.hpp"

#include <utility>

namespace kops::cpu {
namespace {

/// The epilogue takes several passes, so it works on a few rows that stay in the L1 cache.
constexpr std::int64_t kStripRows = 8;

/// With this many blocks each, one more for some workers hardly matters.
constexpr std::int64_t kAmpleBlocksPerWorker = 8;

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

Plan fit_blocks(const MatmulProblem& problem, Plan plan, std::int64_t register_rows,
                std::int64_t register_cols) {
  std::int64_t row_cuts = ceil_div(problem.m, plan.rows);
  std::int64_t col_cuts = ceil_div(problem.n, plan.cols);
  while (true) {
    plan.rows = std::min(round_up(ceil_div(problem.m, row_cuts), register_rows), problem.m);
    plan.cols = std::min(round_up(ceil_div(problem.n, col_cuts), register_cols), problem.n);
    const std::int64_t blocks = block_count(problem, plan);
    if (blocks % plan.workers == 0 || blocks >= kAmpleBlocksPerWorker * plan.workers) break;

    // Square blocks pack the least for their work, and short ones are not worth a panel of b.
    const bool can_cut_rows = plan.rows > 4 * register_rows;
    const bool can_cut_cols = plan.cols > register_cols;
    if (!can_cut_rows && !can_cut_cols) break;
    ++(can_cut_rows && (!can_cut_cols || plan.rows > plan.cols) ? row_cuts : col_cuts);
  }
  plan.workers = std::min(plan.workers, block_count(problem, plan));
  plan.depth = std::min(plan.depth, problem.k);
  return plan;
}

Block::Block(const MatmulProblem& problem, const Plan& plan, std::int64_t task) {
  const std::int64_t row_blocks = ceil_div(problem.m, plan.rows);
  const std::int64_t col_blocks = ceil_div(problem.n, plan.cols);
  const std::int64_t i = task / col_blocks % row_blocks * plan.rows;
  const std::int64_t j = task % col_blocks * plan.cols;
  const auto offsets = problem.batches.offsets(task / col_blocks / row_blocks);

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
      spare_(scratch.tile<Real>(std::min(kStripRows, plan.rows), plan.cols)),
      converted_(scratch.tile<Real>(std::is_integral_v<T> ? spare_.rows : 0, plan.cols)) {}

template <class T>
void Epilogue<T>::operator()(const Block& block, Tile<T> sums) const {
  if (block.out.dtype == DType::i32) return simd<T>().store(block.out, sums);
  for (std::int64_t row = 0; row < sums.rows; row += kStripRows) {
    const Tile<T> strip = sums.row_range(row, std::min(kStripRows, sums.rows - row));
    if constexpr (std::is_integral_v<T>) {
      const Tile<Real> converted = converted_.first(strip.rows, strip.cols);
      simd<Real>().load(converted, strip.strided());
      finish_strip(block, row, converted);
    } else {
      finish_strip(block, row, strip);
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
  primitives.store(out, strip);
}

template class Epilogue<float>;
template class Epilogue<double>;
template class Epilogue<std::int32_t>;

}  // namespace kops::cpu
