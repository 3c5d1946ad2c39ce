// Matmul by packing around the register-tiled microkernel. Takes any problem.
//
// For each slice of `plan.depth` along k, a task converts its rows of `a` into a tile, and its
// columns of `b` into panels as wide as the register tile. One panel stays in the L1 cache while
// the rows of `a` and the sums stream past it from the L2 cache.
#include <algorithm>

#include "cpu/kernels.hpp"
#include "cpu/matmul/blocks.hpp"

namespace kops::cpu {
namespace {

constexpr double kMultiplyAddsPerThread = 1 << 19;

template <class T>
class PackedSummer {
 public:
  PackedSummer(const Plan& plan, Scratch& scratch)
      : depth_(plan.depth),
        width_(simd<T>().register_cols),
        a_(scratch.tile<T>(plan.rows, depth_)),
        panels_(scratch.array<T>(depth_ * round_up(plan.cols, width_))) {}

  void operator()(Tile<T> sums, const Block& block, std::int64_t k) const {
    const Products<T>& products = simd<T>();
    for (std::int64_t begin = 0; begin < k; begin += depth_) {
      const std::int64_t depth = std::min(depth_, k - begin);
      products.load(a_.first(sums.rows, depth), corner(block.a, 0, begin));
      pack_panels(corner(block.b, begin, 0), depth, sums.cols);
      for (std::int64_t j = 0; j < sums.cols; j += width_) {
        const Tile<T> b = panel(j, depth, sums.cols);
        products.multiply(sums.col_range(j, b.cols), a_.operand(), b.operand(), depth, begin > 0);
      }
    }
  }

 private:
  /// The panel that starts at column `j` of `cols`.
  [[nodiscard]] Tile<T> panel(std::int64_t j, std::int64_t depth, std::int64_t cols) const {
    return {panels_ + j * depth_, depth, std::min(width_, cols - j), width_};
  }

  /// Reads a row-major `b` a few rows at a time, which the prefetcher can follow.
  void pack_panels(const Strided<2>& b, std::int64_t depth, std::int64_t cols) const {
    const std::int64_t step = b.stride[1] == 1 ? 8 : depth;
    for (std::int64_t row = 0; row < depth; row += step) {
      const std::int64_t rows = std::min(step, depth - row);
      for (std::int64_t j = 0; j < cols; j += width_) {
        simd<T>().load(panel(j, depth, cols).row_range(row, rows), corner(b, row, j));
      }
    }
  }

  std::int64_t depth_, width_;
  Tile<T> a_;
  T* panels_;
};

/// Vectors run along the rows of `out`, so those should be its contiguous direction.
MatmulProblem oriented(const MatmulProblem& problem) {
  const bool column_major = problem.out.stride[0] == 1 && problem.out.stride[1] != 1;
  return column_major ? transposed(problem) : problem;
}

std::vector<Config> configs(const MatmulProblem& given, const Device& device) {
  const MatmulProblem problem = oriented(given);
  const std::int64_t workers = workers_for(multiply_adds(problem), kMultiplyAddsPerThread, device);
  const auto config = [&](std::int64_t rows, std::int64_t cols, std::int64_t depth) {
    return block_config<PackedSummer>(concat("m", rows, "_n", cols, "_k", depth), problem,
                                      {workers, rows, cols, depth});
  };
  return {config(528, 512, 256), config(384, 384, 128), config(192, 192, 128)};
}

void launch(const MatmulProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  run_blocks<PackedSummer>(oriented(problem), config, workspace);
}

}  // namespace

constinit const Kernel<MatmulProblem> kBlockedMatmul{
    .name = "blocked", .configs = configs, .launch = launch};

}  // namespace kops::cpu
