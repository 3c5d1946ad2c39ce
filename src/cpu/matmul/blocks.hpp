// What the matmul kernels share. A task owns one block of `out`, `plan.rows` by `plan.cols`: it
// sums all of k into a tile, then applies the other terms and rounds once. So the blocks' shape,
// which follows the thread count, never changes a result.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/matmul_problem.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"

namespace kops::cpu {

/// The same product as transposed(out) = transposed(b) @ transposed(a).
MatmulProblem transposed(const MatmulProblem& problem);

std::int64_t block_count(const MatmulProblem& problem, const Plan& plan);

/// Shrinks the plan's blocks until they are even in size and the workers can share them evenly.
/// They stay multiples of the register tile.
Plan fit_blocks(const MatmulProblem& problem, Plan plan, std::int64_t register_rows,
                std::int64_t register_cols);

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

  void operator()(const Block& block, Tile<T> sums) const;

 private:
  /// int32 sums are scaled in float.
  using Real = std::conditional_t<std::is_integral_v<T>, float, T>;

  void finish_strip(const Block& block, std::int64_t row, Tile<Real> strip) const;

  const MatmulProblem& problem_;
  Tile<Real> spare_, converted_;
};

/// The Worker of a matmul kernel. Its `Summer` is constructed from (plan, scratch), and when called
/// with (sums, block, k), where k > 0, sets the sums to block.a @ block.b.
template <class T, template <class> class Summer>
class BlockWorker {
 public:
  BlockWorker(const MatmulProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        plan_(plan),
        sums_(scratch.tile<T>(plan.rows, plan.cols)),
        summer_(plan, scratch),
        epilogue_(problem, plan, scratch) {}

  void operator()(std::int64_t task) const {
    const Block block(problem_, plan_, task);
    const Tile<T> sums = sums_.first(block.rows, block.cols);
    if (problem_.k == 0) {
      clear(sums);
    } else {
      summer_(sums, block, problem_.k);
    }
    epilogue_(block, sums);
  }

 private:
  const MatmulProblem& problem_;
  const Plan& plan_;
  Tile<T> sums_;
  Summer<T> summer_;
  Epilogue<T> epilogue_;
};

/// Calls function(T{}), where T is the type that the problem's sums run in.
template <class Function>
auto with_sum_type(const MatmulProblem& problem, const Function& function) {
  return problem.a.dtype == DType::i8 ? function(std::int32_t{})
                                      : with_float_type(problem.a.dtype, function);
}

/// `limits` holds the largest block that the kernel wants.
template <template <class> class Summer>
Config block_config(const std::string& name, const MatmulProblem& problem, const Plan& limits) {
  return with_sum_type(problem, [&]<class T>(T) {
    const Plan plan = fit_blocks(problem, limits, simd<T>().register_rows, simd<T>().register_cols);
    return make_config<BlockWorker<T, Summer>>(name, problem, plan);
  });
}

template <template <class> class Summer>
void run_blocks(const MatmulProblem& problem, const Config& config, std::byte* workspace) {
  const Plan plan = Plan::from(config);
  with_sum_type(problem, [&]<class T>(T) {
    run_tasks<BlockWorker<T, Summer>>(problem, plan, workspace, block_count(problem, plan));
  });
}

inline double multiply_adds(const MatmulProblem& problem) {
  return static_cast<double>(problem.batches.count) * problem.m * problem.n *
         std::max<std::int64_t>(problem.k, 1);
}

}  // namespace kops::cpu
