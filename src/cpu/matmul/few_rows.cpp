// Matmul for a few rows, or by transposition a few columns, as in decoding.
//
// Each element of `b` is used so few times that packing would cost more than the product. So `b`
// is read once, where it lies, as a few long streams along its contiguous direction. Rows of `b`
// are scaled and added; columns give dot products, with the dot instructions in the configs named
// "dot_...". Ragged ends, fp8 and other strides go through a small tile.
//
// Threads that shared out the columns of a row-major `b` would each read short runs of it. So k
// is cut into parts instead, by the shape alone, and a second pass adds their sums in order.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/kernel.hpp"
#include "cpu/matmul/blocks.hpp"

namespace kops::cpu {
namespace {

/// The sums of a block, and a slice of `a`, each fill a small part of the L2 cache.
constexpr std::int64_t kBlockSums = 1 << 15, kSliceElements = 1 << 15;
constexpr std::int64_t kMostCols = 4096;
/// The elements in a piece of a row-major `b` that goes through the tile.
constexpr std::int64_t kPiece = 4096;
constexpr double kMultiplyAddsPerThread = 1 << 17;

bool is_read_by_columns(const Strided<2>& b) {
  const auto [k_stride, n_stride] = b.stride;
  return n_stride == 0 || (k_stride != 0 && std::abs(k_stride) < std::abs(n_stride));
}

/// Whether the microkernels can read the rows of `matrix` where they lie.
bool is_readable(const Strided<2>& matrix) {
  return matrix.stride[1] == 1 && !is_fp8(matrix.dtype);
}

/// The rows of `b` that are read side by side. More than memory likes pay when there are many
/// sums, since each pass reads and writes them all.
std::int64_t streams_for(const MatmulProblem& problem) {
  if (is_cached(problem.b, problem.k, problem.n)) return 64;
  return problem.m <= 8 ? kRowStreams : 16;
}

std::int64_t block_cols(const MatmulProblem& problem) {
  return std::min(kBlockSums / problem.m, kMostCols);
}

/// The parts that k is cut into.
std::int64_t part_count(const MatmulProblem& problem) {
  constexpr std::int64_t kMostParts = 16, kAmpleColumns = 256;
  constexpr std::int64_t kPartElements = 1 << 16, kOneRowPartDepth = 64;
  if (is_read_by_columns(problem.b) && problem.n >= kAmpleColumns) return 1;
  const std::int64_t cols = std::min(problem.n, block_cols(problem));
  // More rows have more sums to add, and depend less on the speed of memory.
  const std::int64_t least_depth =
      std::max(kPartElements / cols, kOneRowPartDepth * problem.m * problem.m);
  const std::int64_t wanted = kMostParts / ceil_div(problem.n, cols) / problem.batches.count;
  const std::int64_t parts = std::max<std::int64_t>(std::min(wanted, problem.k / least_depth), 1);
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(parts)));
}

MatmulProblem oriented(const MatmulProblem& problem) {
  return problem.n < problem.m ? transposed(problem) : problem;
}

/// A problem with at most as many rows as columns, and the sums of its parts if it has several.
struct Work {
  explicit Work(const MatmulProblem& given)
      : problem(oriented(given)), parts(part_count(problem)) {}

  /// Room for the sums of every task, one below the other.
  template <class T>
  Tile<T> partial_sums(const Plan& plan, Scratch scratch) const {
    return scratch.tile<T>(parts > 1 ? block_count(problem, plan) * parts * plan.rows : 0,
                           plan.cols);
  }

  MatmulProblem problem;
  std::int64_t parts;
  std::byte* shared = nullptr;
};

template <class T>
class Worker {
 public:
  Worker(const Work& work, const Plan& plan, Scratch& scratch)
      : work_(work),
        plan_(plan),
        products_(simd<T>()),
        by_columns_(is_read_by_columns(work.problem.b)),
        a_(scratch.tile<T>(plan.rows, plan.depth)),
        spare_(spare_tile(scratch)),
        sums_(work.parts > 1 ? work.partial_sums<T>(plan, Scratch(work.shared))
                             : scratch.tile<T>(plan.rows, plan.cols)),
        epilogue_(work.problem, plan, scratch) {}

  void operator()(std::int64_t task) const {
    const std::int64_t k = work_.problem.k;
    if (work_.parts == 1) {
      const Block block(work_.problem, plan_, task);
      const Tile<T> sums = sums_.first(block.rows, block.cols);
      sum(sums, block, 0, k);
      return epilogue_(block, 0, sums);
    }
    const Block block(work_.problem, plan_, task / work_.parts);
    const std::int64_t depth = round_up(ceil_div(k, work_.parts), kWidestVector);
    const std::int64_t begin = task % work_.parts * depth;
    sum(sums_.row_range(task * plan_.rows, block.rows).col_range(0, block.cols), block, begin,
        std::min(begin + depth, k));
  }

 private:
  Tile<T> spare_tile(Scratch& scratch) const {
    if (by_columns_) return scratch.tile<T>(kDotColumns, plan_.depth);
    const std::int64_t rows = streams_for(work_.problem);
    return scratch.tile<T>(std::min(rows, plan_.depth), std::min(kPiece / rows, plan_.cols));
  }

  void sum(Tile<T> sums, const Block& block, std::int64_t begin, std::int64_t end) const {
    clear(sums);
    for (; begin < end; begin += plan_.depth) {
      const std::int64_t depth = std::min(plan_.depth, end - begin);
      const Strided<2> a = corner(block.a, 0, begin), b = corner(block.b, begin, 0);
      if (by_columns_) {
        add_columns(sums, a, transposed(b), depth);
      } else {
        add_rows(sums, Packing<T>(1).left(a, a_.first(sums.rows, depth)), b, depth);
      }
    }
  }

  void add_rows(Tile<T> sums, Operand<T> a, const Strided<2>& b, std::int64_t depth) const {
    const std::int64_t streams = spare_.rows;
    // With one row only memory counts. Each stream then takes its own range of k, and never jumps.
    const std::int64_t spacing = work_.problem.m == 1 ? depth / streams : 0;
    Strided<2> spaced = b;
    spaced.stride[0] *= spacing;
    for (std::int64_t row = 0; row < spacing; ++row) {
      add_streams(sums, {a.data + row, a.row_stride, spacing}, spaced.shifted(row * b.stride[0]),
                  streams);
    }
    for (std::int64_t row = spacing * streams; row < depth; row += streams) {
      add_streams(sums, {a.data + row, a.row_stride, 1}, corner(b, row, 0),
                  std::min(streams, depth - row));
    }
  }

  void add_streams(Tile<T> sums, Operand<T> a, const Strided<2>& b, std::int64_t rows) const {
    const std::int64_t direct =
        is_readable(b) ? sums.cols - sums.cols % products_.register_cols : 0;
    if (direct > 0) products_.add_rows(sums.col_range(0, direct), a, b, rows);
    for (std::int64_t j = direct; j < sums.cols; j += spare_.cols) {
      const Tile<T> part = spare_.first(rows, std::min(spare_.cols, sums.cols - j));
      products_.load(part, corner(b, 0, j));
      products_.multiply(sums.col_range(j, part.cols), a, part.operand(), rows, true);
    }
  }

  void add_columns(Tile<T> sums, const Strided<2>& a, const Strided<2>& columns,
                   std::int64_t depth) const {
    const std::int64_t group = plan_.variant;
    const std::int64_t direct =
        is_readable(columns) ? depth - depth % (products_.lanes * group) : 0;
    if (direct > 0) {
      const Tile<T> left = a_.first(sums.rows, direct);
      const auto pack = group > 1 ? products_.dots.pack_left : products_.load;
      const auto add = group > 1 ? products_.dots.add_columns : products_.add_columns;
      pack(left, a);
      add(sums, left.operand(), columns, direct / group);
    }
    if (direct == depth) return;

    const Tile<T> rest = a_.first(sums.rows, depth - direct);
    products_.load(rest, corner(a, 0, direct));
    for (std::int64_t j = 0; j < sums.cols; j += spare_.rows) {
      const Tile<T> part = spare_.first(std::min(spare_.rows, sums.cols - j), rest.cols);
      products_.load(part, corner(columns, j, direct));
      products_.add_dots(sums.col_range(j, part.rows), rest.operand(), part.operand(), rest.cols);
    }
  }

  const Work& work_;
  /// Its variant is the group of the dot instruction that columns are read with, or 1.
  const Plan& plan_;
  const Products<T>& products_;
  bool by_columns_;
  Tile<T> a_, spare_, sums_;
  Epilogue<T> epilogue_;
};

/// The second pass. Its buffers are fewer than a Worker's, so it fits the same workspace.
template <class T>
class PartAdder {
 public:
  PartAdder(const Work& work, const Plan& plan, Scratch& scratch)
      : work_(work),
        plan_(plan),
        partial_sums_(work.partial_sums<T>(plan, Scratch(work.shared))),
        epilogue_(work.problem, plan, scratch) {}

  void operator()(std::int64_t task) const {
    const Block block(work_.problem, plan_, task);
    const Tile<T> sums = partial_sums_.row_range(task * work_.parts * plan_.rows, block.rows)
                             .col_range(0, block.cols);
    const T one = 1;
    for (std::int64_t i = 0; i < sums.rows; ++i) {
      const Operand<T> other_parts{sums.row(i + plan_.rows), plan_.rows * sums.stride, 1};
      simd<T>().multiply(sums.row_range(i, 1), Operand<T>::scalar(one), other_parts,
                         work_.parts - 1, true);
    }
    epilogue_(block, 0, sums);
  }

 private:
  const Work& work_;
  const Plan& plan_;
  Tile<T> partial_sums_;
  Epilogue<T> epilogue_;
};

/// Beyond these limits packing pays, and sooner where it brings dot instructions into play.
const char* reject(const MatmulProblem& given, const Device&) {
  const MatmulProblem problem = oriented(given);
  if (!is_read_by_columns(problem.b)) {
    if (problem.m > 8 && is_cached(problem.b, problem.k, problem.n)) return "needs a larger b";
    const std::int64_t most_rows = given.a.dtype == DType::i8 ? 8 : 48 / dot_group(given.a.dtype);
    return problem.m > most_rows ? "has enough rows and columns to be worth packing" : nullptr;
  }
  if (problem.m > 8) return "needs at most 8 rows or columns when k is contiguous";
  // Each dot product ends with a sum across its vector, which takes about a dozen steps.
  return problem.m > 1 && problem.k < 12 * problem.m ? "needs a longer k" : nullptr;
}

template <class T>
Config config_of(const std::string& name, const Work& work, std::int64_t workers,
                 std::int64_t group) {
  const MatmulProblem& problem = work.problem;
  // Whole vectors of words, so that only the last slice has a ragged end.
  const std::int64_t depth = round_up(kSliceElements / problem.m, 4 * kWidestVector);
  Plan plan{ceil_div(workers, work.parts), problem.m, block_cols(problem), depth, group};
  const std::int64_t width = simd<T>().register_cols;
  plan = fit_blocks(problem, plan, {simd<T>().register_rows, width, width});
  plan.workers = std::min(workers, block_count(problem, plan) * work.parts);

  Config config = make_config<Worker<T>>(concat(config_prefix(group), name), work, plan);
  const Tile<T> shared = work.partial_sums<T>(plan, Scratch());
  config.workspace_size += shared.rows * shared.stride * sizeof(T);
  return config;
}

std::vector<Config> configs(const MatmulProblem& given, const Device& device) {
  const Work work(given);
  const std::int64_t workers = workers_for(multiply_adds(given), kMultiplyAddsPerThread, device);
  const bool has_columns = is_readable(transposed(work.problem.b));
  const std::int64_t group = has_columns ? dot_group(given.a.dtype) : 1;
  return with_sum_type(given, [&]<class T>(T) {
    std::vector result{config_of<T>("threaded", work, workers, group),
                       config_of<T>("serial", work, 1, group)};
    if (group > 1) result.push_back(config_of<T>("threaded", work, workers, 1));
    return result;
  });
}

void launch(const MatmulProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  const Plan plan = Plan::from(config);
  Work work(problem);
  work.shared = workspace + plan.workers * plan.share;
  const std::int64_t blocks = block_count(work.problem, plan);
  with_sum_type(problem, [&]<class T>(T) {
    run_tasks<Worker<T>, parallel_for_in_ranges>(work, plan, workspace, blocks * work.parts);
    if (work.parts > 1) run_tasks<PartAdder<T>>(work, plan, workspace, blocks);
  });
}

}  // namespace

extern const Kernel<MatmulProblem> kFewRowsMatmul{
    .name = "few_rows", .reject = reject, .configs = configs, .launch = launch};

}  // namespace kops::cpu
