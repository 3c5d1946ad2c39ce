// What the matmul kernels share. They cut `out` into blocks of `plan.rows` by `plan.cols`, sum all
// of k for each, then apply the other terms and round once. The blocks' shape follows the thread
// count, but the order of a sum does not, so neither does the result.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/matmul_problem.hpp"
#include "cpu/operands.hpp"
#include "cpu/packing.hpp"
#include "cpu/plan.hpp"

namespace kops::cpu {

/// The same product as transposed(out) = transposed(b) @ transposed(a).
MatmulProblem transposed(const MatmulProblem& problem);

/// Whether a matrix is so small that the order in which it is read hardly matters.
inline bool is_cached(const Strided<2>& matrix, std::int64_t rows, std::int64_t cols) {
  constexpr double kCachedBytes = 1 << 17;
  return static_cast<double>(rows) * cols * size_of(matrix.dtype) <= kCachedBytes;
}

std::int64_t block_count(const MatmulProblem& problem, const Plan& plan);

/// Blocks are multiples of `rows` by `cols`, or of `fine_cols` where that shares them out better.
struct BlockUnits {
  std::int64_t rows, cols, fine_cols;
};

/// Shrinks the plan's blocks until they are even in size and the workers can share them evenly.
Plan fit_blocks(const MatmulProblem& problem, Plan plan, BlockUnits units);

/// One block of one batch, with each operand moved to the block's corner.
struct Block {
  Block(const MatmulProblem& problem, const Plan& plan, std::int64_t task);

  std::int64_t rows, cols;
  Strided<2> a, b, out, bias, scale_a, scale_b;
};

/// Turns a block's sums into its part of `out`.
template <class T>
class Epilogue {
 public:
  Epilogue(const MatmulProblem& problem, const Plan& plan, Scratch& scratch);

  /// `sums` holds the rows of the block from `first_row` on, and may be that part of `out` itself.
  void operator()(const Block& block, std::int64_t first_row, Tile<T> sums) const;

 private:
  /// int32 sums are scaled in float.
  using Real = std::conditional_t<std::is_integral_v<T>, float, T>;

  void finish_strip(const Block& block, std::int64_t row, Tile<Real> strip) const;

  const MatmulProblem& problem_;
  /// Whether the sums need nothing but rounding.
  bool is_bare_;
  Tile<Real> spare_, converted_;
};

/// Calls function(T{}), where T is the type that the problem's sums run in.
template <class Function>
auto with_sum_type(const MatmulProblem& problem, const Function& function) {
  return problem.a.dtype == DType::i8 ? function(std::int32_t{})
                                      : with_float_type(problem.a.dtype, function);
}

/// Counts the fixed cost of each matrix too, which is most of a tiny one's.
inline double multiply_adds(const MatmulProblem& problem) {
  constexpr double kFixedCost = 2048;
  const double each =
      static_cast<double>(problem.m) * problem.n * std::max<std::int64_t>(problem.k, 1);
  return problem.batches.count * (each + kFixedCost);
}

}  // namespace kops::cpu
