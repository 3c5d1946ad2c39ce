// Matmul by packing around the register-tiled microkernel. Takes any problem.
//
// For each slice of `plan.depth` along k, a task packs its columns of `b` into panels as wide as
// the register tile, which together fill about half of the L2 cache. Strips of `a` then pass by,
// where they lie if their type and order allow. Each meets all the panels, and is summed in `out`
// itself if that has the sums' type. After the last slice it goes straight to the epilogue.
//
// A config named "n256_k512" packs 256 columns of `b`, 512 deep. In one named "m..." the operands
// change places, and rows of `a` are packed. Those named "dot_..." use the dot instructions.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "core/kernel.hpp"
#include "cpu/matmul/blocks.hpp"

namespace kops::cpu {
namespace {

constexpr double kMultiplyAddsPerThread = 1 << 19;
/// Each block packs `b` anew, so blocks are tall. This only bounds the workspace.
constexpr std::int64_t kBlockRows = 2112;
/// A strip is one register tile tall, but for two cases: a column-major `a` is transposed in whole
/// cache lines, and a shallow panel stays in the L1 cache for more rows.
constexpr std::int64_t kTallStripRows = 96, kShallowPanelRows = 128;
/// The rows of a large row-major `b` give runs too short for the processor's prefetcher, so a few
/// are packed at a time while later ones are fetched.
constexpr std::int64_t kStreamedRows = 8, kRowsAhead = 32;
/// A `b` that spans no more than this fits the L1 cache as it lies.
constexpr std::int64_t kUnpackedBytes = 16 << 10;

/// What `plan.variant` holds.
struct Variant {
  /// That of the Packing.
  std::int64_t group;
  bool swaps_operands;

  static Variant from(const Plan& plan) { return {plan.variant / 2, plan.variant % 2 != 0}; }
  [[nodiscard]] std::int64_t encoded() const { return 2 * group + (swaps_operands ? 1 : 0); }
};

/// Brings the corner of a row-major matrix into the L2 cache. Always inlined, since GCC drops a
/// call to a function that only prefetches.
[[gnu::always_inline]] inline void prefetch(const Strided<2>& matrix, std::int64_t rows,
                                            std::int64_t cols) {
  const std::int64_t size = size_of(matrix.dtype);
  for (std::int64_t i = 0; i < rows; ++i) {
    const std::byte* row = matrix.data + i * matrix.stride[0] * size;
    for (std::int64_t offset = 0; offset < cols * size; offset += kLineBytes) {
      __builtin_prefetch(row + offset, /*write=*/0, /*locality=*/2);
    }
  }
}

template <class T>
class Worker {
 public:
  Worker(const MatmulProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        plan_(plan),
        products_(simd<T>()),
        packing_(Variant::from(plan).group),
        width_(std::min(products_.register_cols, round_up(plan.cols, products_.lanes))),
        panel_rows_(packing_.words(plan.depth)),
        height_(strip_height()),
        panels_(scratch.array<T>(panel_rows_ * round_up(plan.cols, width_))),
        a_(scratch.tile<T>(std::min(height_, plan.rows), plan.depth)),
        sums_(scratch.tile<T>(has_one_slice() ? a_.rows : plan.rows, plan.cols)),
        epilogue_(problem, plan, scratch) {}

  void operator()(std::int64_t task) const {
    const Block block(problem_, plan_, task);
    std::int64_t begin = 0;
    do {
      const std::int64_t depth = std::min(plan_.depth, problem_.k - begin);
      if (!is_unpacked(block)) pack_panels(corner(block.b, begin, 0), depth, block.cols);
      for (std::int64_t i = 0; i < block.rows; i += height_) {
        add_strip(block, i, begin, depth);
      }
      begin += depth;
    } while (begin < problem_.k);
  }

 private:
  [[nodiscard]] bool has_one_slice() const { return problem_.k <= plan_.depth; }

  [[nodiscard]] std::int64_t strip_height() const {
    if (problem_.a.stride[1] != 1 || panel_rows_ <= kShallowPanelRows) return kTallStripRows;
    return 2 * width_ <= products_.register_cols ? products_.tall_rows : products_.register_rows;
  }

  [[nodiscard]] bool is_unpacked(const Block& block) const {
    return has_rows_of<T>(block.b) && block.cols % products_.lanes == 0 && has_one_slice() &&
           std::abs(block.b.stride[0]) * problem_.k * std::int64_t{sizeof(T)} <= kUnpackedBytes;
  }

  /// The panel that starts at column `j` of `cols`.
  [[nodiscard]] Tile<T> panel(std::int64_t j, std::int64_t cols) const {
    return {panels_ + j * panel_rows_, panel_rows_, std::min(width_, cols - j), width_};
  }

  void pack_panels(const Strided<2>& b, std::int64_t depth, std::int64_t cols) const {
    const bool is_streamed = b.stride[1] == 1 && !is_cached(b, problem_.k, problem_.n);
    const std::int64_t step = is_streamed ? kStreamedRows : depth;
    for (std::int64_t row = 0; row < depth; row += step) {
      const std::int64_t rows = std::min(step, depth - row);
      for (std::int64_t j = 0; j < cols; j += width_) {
        const Tile<T> part = panel(j, cols).row_range(packing_.words(row), rows);
        if (is_streamed && row + kRowsAhead + rows <= depth) {
          prefetch(corner(b, row + kRowsAhead, j), rows, part.cols);
        }
        packing_.right(part, corner(b, row, j), rows);
      }
    }
  }

  /// Where the strip from row `i` on is summed.
  [[nodiscard]] Tile<T> sums_of(const Block& block, std::int64_t i) const {
    const std::int64_t rows = std::min(height_, block.rows - i);
    if (has_rows_of<T>(block.out) && problem_.beta == 0 && block.cols % products_.lanes == 0) {
      return {block.out.typed_at<T>(i), rows, block.cols, block.out.stride[0]};
    }
    return sums_.row_range(has_one_slice() ? 0 : i, rows).first(rows, block.cols);
  }

  void add_strip(const Block& block, std::int64_t i, std::int64_t begin, std::int64_t depth) const {
    const Tile<T> sums = sums_of(block, i);
    const Operand<T> a = packing_.left(corner(block.a, i, begin), a_.first(sums.rows, depth));
    if (is_unpacked(block)) {
      packing_.multiply(sums, a, {block.b.typed_at<T>(), block.b.stride[0], 1}, depth, false);
    } else {
      for (std::int64_t j = 0; j < block.cols; j += width_) {
        const Tile<T> b = panel(j, block.cols);
        packing_.multiply(sums.col_range(j, b.cols), a, b.operand(), depth, begin > 0);
      }
    }
    if (begin + depth == problem_.k) epilogue_(block, i, sums);
  }

  const MatmulProblem& problem_;
  const Plan& plan_;
  const Products<T>& products_;
  Packing<T> packing_;
  std::int64_t width_, panel_rows_, height_;
  T* panels_;
  Tile<T> a_, sums_;
  Epilogue<T> epilogue_;
};

/// Roughly the cycles that a product takes with its operands in these places.
double cost(const MatmulProblem& problem) {
  constexpr std::int64_t kUsualCols = 256;
  const std::int64_t lanes = with_sum_type(problem, []<class T>(T) { return simd<T>().lanes; });
  // The cycles for each element, as a row-major matrix and through a transposition.
  const auto moving = [](const Strided<2>& matrix, double as_rows, double otherwise) {
    return matrix.stride[1] == 1 ? as_rows : otherwise;
  };
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const auto k = static_cast<double>(problem.k);
  const double multiplying = m * k * ceil_div(problem.n, lanes) / dot_group(problem.a.dtype);
  const double packing = k * n * ceil_div(problem.m, kBlockRows) * moving(problem.b, 0.6, 0.9);
  const double reading = m * k * ceil_div(problem.n, kUsualCols) * moving(problem.a, 0, 0.7);
  return multiplying + packing + reading + m * n * moving(problem.out, 0, 0.9);
}

/// The columns and the bytes of each that a task packs at a time.
struct Blocking {
  std::int64_t cols, column_bytes;
};

Config config_of(const MatmulProblem& given, Blocking blocking, Variant variant,
                 const Device& device) {
  const MatmulProblem problem = variant.swaps_operands ? transposed(given) : given;
  const std::int64_t word_bytes = problem.a.dtype == DType::f64 ? 8 : 4;
  const std::int64_t depth = blocking.column_bytes / word_bytes * variant.group;
  // A narrow `b` has room for deeper panels, and then `a` is read in longer runs.
  const std::int64_t deepening =
      std::max<std::int64_t>(blocking.cols / round_up(problem.n, kWidestVector), 1);
  const std::int64_t workers = workers_for(multiply_adds(problem), kMultiplyAddsPerThread, device);
  const std::string name = concat(config_prefix(variant.group), variant.swaps_operands ? "m" : "n",
                                  blocking.cols, "_k", depth);
  return with_sum_type(problem, [&]<class T>(T) {
    const Products<T>& products = simd<T>();
    const Plan limits{workers, kBlockRows, blocking.cols, depth * deepening, variant.encoded()};
    const Plan plan = fit_blocks(problem, limits,
                                 {products.register_rows, products.register_cols, products.lanes});
    return make_config<Worker<T>>(name, problem, plan);
  });
}

/// Panels of 512, 256 and 128 KiB. The largest that leaves half of the L2 cache free goes first.
std::array<Blocking, 4> blockings_for(const MatmulProblem& problem, const Device& device) {
  constexpr Blocking kWide{256, 2048}, kDeep{128, 4096};
  std::array<Blocking, 4> blockings{kWide, kDeep, {128, 2048}, {128, 1024}};
  // Deep panels pass over the sums half as often, and over `a` twice as often. That pays when `a`
  // needs no copy.
  const DType dtype = problem.a.dtype;
  const bool is_native = size_of(dtype) >= 4 || (dtype == DType::bf16 && dot_group(dtype) > 1);
  if (is_native && problem.a.stride[1] == 1 && problem.k * size_of(dtype) > kWide.column_bytes) {
    std::swap(blockings[0], blockings[1]);
  }
  const std::int64_t l2_bytes = device.info().l2_bytes;
  const auto fits = [&](Blocking blocking) {
    return l2_bytes == 0 || 2 * blocking.cols * blocking.column_bytes <= l2_bytes;
  };
  std::ranges::rotate(blockings, std::find_if(blockings.begin(), blockings.end() - 1, fits));
  return blockings;
}

std::vector<Config> configs(const MatmulProblem& problem, const Device& device) {
  const std::int64_t group = dot_group(problem.a.dtype);
  const bool swaps = cost(transposed(problem)) < cost(problem);
  const auto blockings = blockings_for(swaps ? transposed(problem) : problem, device);
  std::vector<Config> result;
  result.reserve(blockings.size() + 2);
  for (const Blocking blocking : blockings) {
    result.push_back(config_of(problem, blocking, {group, swaps}, device));
  }
  result.push_back(config_of(problem, blockings[0], {group, !swaps}, device));
  // Some processors have dot instructions that are slower than their multiply-adds.
  if (group > 1) result.push_back(config_of(problem, blockings[0], {1, swaps}, device));
  return result;
}

void launch(const MatmulProblem& given, const Config& config, std::byte* workspace, const Device&) {
  const Plan plan = Plan::from(config);
  const MatmulProblem& problem = Variant::from(plan).swaps_operands ? transposed(given) : given;
  with_sum_type(problem, [&]<class T>(T) {
    run_tasks<Worker<T>>(problem, plan, workspace, block_count(problem, plan));
  });
}

}  // namespace

extern const Kernel<MatmulProblem> kBlockedMatmul{
    .name = "blocked", .configs = configs, .launch = launch};

}  // namespace kops::cpu
