// SDD and DSD for any strides, alignment and float type, in true f32 or f64.
//
// Tiling: as generic_tile.cuh says. A tile lies in one line of the layout, so it has 16, 32 or 64
// rows and multiplies no absent block. SDD gathers its 64 columns from the line's blocks; DSD walks
// the line.
//
// Limits: one block walks a whole line of DSD, however long.
#include <bit>

#include "core/kernel.hpp"
#include "core/sparse_matmul_problem.hpp"
#include "cuda/digits.hpp"
#include "cuda/sparse/generic_tile.cuh"
#include "cuda/sparse/line_search.cuh"

namespace kops::cuda {
namespace {

using namespace generic_sparse;

constexpr int kMaxWarps = 4;

/// A strip is 16 columns of a block, and strips are counted through all planned heads. Lines are
/// cut into tiles of four, and a block computes those that start in its *span* of four strips. So
/// the lines' lengths do not matter.
struct Sdd {
  SddProblem problem;
  Product product;
  BlockLines lines;
  int planned_heads;
  /// log2 of the strips in a block.
  int strip_shift;
  std::int64_t strips;

  explicit Sdd(const SddProblem& sdd)
      : problem(sdd),
        product{Operand(sdd.a), Operand(sdd.b), Operand(sdd.out)},
        lines(sdd.layout->by_row.lines),
        planned_heads(sdd.layout->planned_heads),
        strip_shift(std::countr_zero<unsigned>(lines.block_size / kSide)),
        strips(std::int64_t{sdd.layout->blocks} << strip_shift) {}

  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t spans() const {
    return ceil_div<std::int64_t>(strips, kTileSquares);
  }

  [[nodiscard]] std::int64_t items() const {
    return problem.batch * (problem.heads / planned_heads) * spans();
  }

  template <class Tile>
  __device__ __forceinline__ void run(std::int64_t item, int row) const {
    std::int64_t strip = take_digit(item, spans()) * kTileSquares;
    const std::int64_t repeat = take_digit(item, problem.heads / planned_heads);
    const std::int64_t span_end = min(strip + kTileSquares, strips);
    while (strip < span_end) {
      const int line = find_line(lines.starts, planned_heads * lines.count,
                                 static_cast<int>(strip >> strip_shift));
      const std::int64_t begin = std::int64_t{lines.starts[line]} << strip_shift;
      const std::int64_t end = std::int64_t{lines.starts[line + 1]} << strip_shift;
      strip = begin + round_up<std::int64_t>(strip - begin, kTileSquares);
      if (strip < min(end, span_end)) {
        run_tile<Tile>(item, repeat + line / lines.count, line % lines.count, row, strip, end);
      }
      strip = min(strip + kTileSquares, end);
    }
  }

  template <class Tile>
  __device__ __forceinline__ void run_tile(std::int64_t batch, std::int64_t head, int line, int row,
                                           std::int64_t first_strip, std::int64_t end_strip) const {
    const auto entry = [&](int n) { return static_cast<int>((first_strip + n) >> strip_shift); };
    const auto column = [&](int n) {
      return static_cast<int>((first_strip + n) * kSide & (lines.block_size - 1));
    };
    const auto depth = [&](std::int64_t step) { return side_within(problem.k - step * kSide); };
    const int i = line * lines.block_size + row;
    Tile tile(product);
    tile.multiply(
        ceil_div<std::int64_t>(problem.k, kSide),
        [&](std::int64_t step) -> Square {
          return {problem.a.offset_of(batch, head, i, step * kSide), kSide, depth(step)};
        },
        [&](std::int64_t step, int n) -> Square {
          if (first_strip + n >= end_strip) return {};
          const int j = lines.across[entry(n)] * lines.block_size + column(n);
          return {problem.b.offset_of(batch, head, step * kSide, j), depth(step), kSide};
        });
    tile.write([&](int n) -> Square {
      if (first_strip + n >= end_strip) return {};
      const std::int64_t block = lines.block_index(head, entry(n));
      return {problem.out.offset_of(batch, block, row, column(n)), kSide, kSide};
    });
  }
};

struct Dsd {
  DsdProblem problem;
  Product product;
  BlockLines lines;
  /// log2 of the steps that a block takes.
  int step_shift;

  explicit Dsd(const DsdProblem& dsd)
      : problem(dsd),
        product{Operand(dsd.sparse), Operand(dsd.dense), Operand(dsd.out)},
        lines(dsd.walk().lines),
        step_shift(std::countr_zero<unsigned>(lines.block_size / kSide)) {}

  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t column_tiles() const {
    return ceil_div<std::int64_t>(problem.n, kTileColumns);
  }

  [[nodiscard]] std::int64_t items() const {
    return lines.count * problem.batch * problem.heads * column_tiles();
  }

  template <class Tile>
  __device__ __forceinline__ void run(std::int64_t item, int row) const {
    const std::int64_t first_column = take_digit(item, column_tiles()) * kTileColumns;
    const std::int64_t head = take_digit(item, problem.heads);
    const std::int64_t batch = take_digit(item, problem.batch);
    // Lines vary slowest: global ones tend to come first, and then all of them start at once.
    const auto line = static_cast<int>(item);
    const BlockLines::Entries entries = lines.entries(head, line);
    const auto entry = [&](int step) { return entries.begin + (step >> step_shift); };
    const auto depth = [&](int step) { return step * kSide & (lines.block_size - 1); };
    const auto square_of = [&](const Strided<4>& dense, int first_row, int n) -> Square {
      const std::int64_t column = first_column + n * kSide;
      return {dense.offset_of(batch, head, first_row, column), kSide,
              side_within(problem.n - column)};
    };
    Tile tile(product);
    tile.multiply(
        entries.size() << step_shift,
        [&](int step) -> Square {
          const std::int64_t block = lines.block_index(head, entry(step));
          return {problem.sparse.offset_of(batch, block, row, depth(step)), kSide, kSide};
        },
        [&](int step, int n) {
          const int k = lines.across[entry(step)] * lines.block_size + depth(step);
          return square_of(problem.dense, k, n);
        });
    tile.write([&](int n) { return square_of(problem.out, line * lines.block_size + row, n); });
  }
};

/// blockIdx.y picks the tile's rows within a block of the layout.
template <class Work, class Value, int kWarps>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    multiply_tiles(const __grid_constant__ Work work, std::int64_t items) {
  using OwnTile = Tile<Value, kWarps>;
  const int row = static_cast<int>(blockIdx.y) * OwnTile::kRows + OwnTile::warp_row();
  for (std::int64_t item = blockIdx.x; item < items; item += gridDim.x) {
    work.template run<OwnTile>(item, row);
  }
}

template <class Work, class Value>
auto kernel_for(int warps) {
  if (warps == 1) return multiply_tiles<Work, Value, 1>;
  return warps == 2 ? multiply_tiles<Work, Value, 2> : multiply_tiles<Work, Value, kMaxWarps>;
}

template <class Work, class Problem>
void run(const Problem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  const Work work(problem);
  const int strips = work.lines.block_size / kSide;
  const int warps = std::min(strips, kMaxWarps);
  const Grid grid{.blocks = std::min(work.items(), kMaxBlocks),
                  .threads = dim3(warps * kWarpSize),
                  .block_rows = strips / warps};
  const bool f64 = problem.out.dtype == DType::f64;
  launch(f64 ? kernel_for<Work, double>(warps) : kernel_for<Work, float>(warps), grid, device, work,
         work.items());
}

}  // namespace

extern const Kernel<SddProblem> kSddGeneric{
    .name = "generic", .launch = run<Sdd, SddProblem>, .fallback = true};

extern const Kernel<DsdProblem> kDsdGeneric{
    .name = "generic", .launch = run<Dsd, DsdProblem>, .fallback = true};

}  // namespace kops::cuda
