// Matmul for up to 8 rows, or by transposition up to 8 columns, as in decoding.
//
// Each element of `b` is used so few times that packing would cost more than the product. So `b`
// is read once, along its contiguous direction: in place when it has the sums' type, and otherwise
// through a small tile. Rows of `b` are scaled and added; columns give dot products.
#include <algorithm>
#include <cstdlib>

#include "cpu/kernels.hpp"
#include "cpu/matmul/blocks.hpp"

namespace kops::cpu {
namespace {

constexpr std::int64_t kMaxRows = 8;
constexpr std::int64_t kBlockCols = 2048;
constexpr std::int64_t kDepth = 1024;
/// The rows or columns of `b` that are read side by side, and how much of each at a time.
constexpr std::int64_t kStreams = 8;
constexpr std::int64_t kPiece = kDepth;
constexpr double kMultiplyAddsPerThread = 1 << 16;

template <class T>
class StreamingSummer {
 public:
  StreamingSummer(const Plan& plan, Scratch& scratch)
      : a_(scratch.tile<T>(plan.rows, plan.depth)), spare_(scratch.tile<T>(kStreams, kPiece)) {}

  void operator()(Tile<T> sums, const Block& block, std::int64_t k) const {
    const auto [k_stride, n_stride] = block.b.stride;
    const bool by_columns =
        n_stride == 0 || (k_stride != 0 && std::abs(k_stride) < std::abs(n_stride));
    clear(sums);
    for (std::int64_t begin = 0, depth = 0; begin < k; begin += depth) {
      depth = piece(k - begin);
      const Tile<T> a = a_.first(sums.rows, depth);
      simd<T>().load(a, corner(block.a, 0, begin));
      if (by_columns) {
        add_columns(sums, a, transposed(corner(block.b, begin, 0)));
      } else {
        add_rows(sums, a, corner(block.b, begin, 0));
      }
    }
  }

 private:
  /// Whole vectors while there are any, since only those can be read in place.
  static std::int64_t piece(std::int64_t remaining) {
    const std::int64_t lanes = simd<T>().lanes;
    return remaining < lanes ? remaining : std::min(remaining - remaining % lanes, kPiece);
  }

  void add_rows(Tile<T> sums, Tile<T> a, const Strided<2>& b) const {
    for (std::int64_t row = 0; row < a.cols; row += kStreams) {
      const std::int64_t rows = std::min(kStreams, a.cols - row);
      for (std::int64_t j = 0, cols = 0; j < sums.cols; j += cols) {
        cols = piece(sums.cols - j);
        const Operand<T> part = view_or_load(corner(b, row, j), spare_.first(rows, cols));
        simd<T>().multiply(sums.col_range(j, cols), {a.data + row, a.stride, 1}, part, rows, true);
      }
    }
  }

  void add_columns(Tile<T> sums, Tile<T> a, const Strided<2>& columns) const {
    for (std::int64_t j = 0; j < sums.cols; j += kStreams) {
      const std::int64_t count = std::min(kStreams, sums.cols - j);
      const Operand<T> part = view_or_load(corner(columns, j, 0), spare_.first(count, a.cols));
      simd<T>().add_dots({sums.data + j, sums.rows, count, sums.stride}, a.operand(), part, a.cols);
    }
  }

  Tile<T> a_, spare_;
};

MatmulProblem oriented(const MatmulProblem& problem) {
  return problem.n < problem.m ? transposed(problem) : problem;
}

const char* reject(const MatmulProblem& problem, const Device&) {
  return std::min(problem.m, problem.n) > kMaxRows ? "needs at most 8 rows or 8 columns" : nullptr;
}

std::vector<Config> configs(const MatmulProblem& given, const Device& device) {
  const MatmulProblem problem = oriented(given);
  const auto config = [&](const char* name, std::int64_t workers) {
    return block_config<StreamingSummer>(name, problem, {workers, kMaxRows, kBlockCols, kDepth});
  };
  return {config("threaded", workers_for(multiply_adds(problem), kMultiplyAddsPerThread, device)),
          config("serial", 1)};
}

void launch(const MatmulProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  run_blocks<StreamingSummer>(oriented(problem), config, workspace);
}

}  // namespace

constinit const Kernel<MatmulProblem> kFewRowsMatmul{
    .name = "few_rows", .reject = reject, .configs = configs, .launch = launch};

}  // namespace kops::cpu
