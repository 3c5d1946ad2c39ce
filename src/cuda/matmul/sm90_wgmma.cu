// Matmul on Hopper's tensor cores: wgmma fed by TMA, warp-specialised and persistent.
//
// Shapes: f16, bf16, int8 or fp8 inputs of any strides and alignment, with every term fused.
// An input that TMA cannot address, or an 8-bit one that is not contiguous along K, is first copied
// to the workspace (sm90_repack.cu).
//
// Tiling: one block on each SM takes tiles of 64 x 64 to 128 x 256 results (sm90_tiling.hpp).
// Producers stream steps of 128 bytes along K (sm90_producer.cuh), and a pair of blocks may share
// those of `b`. One or two consumer warpgroups multiply them (sm90_products.cuh), apply the terms
// (sm90_terms.cuh) and store the tile (sm90_writer.cuh).
//
// Limits: `out` is row- or column-major; it and the terms are aligned to their types; at most two
// batch axes after merging; sizes from 1 to 2^30, and as many tiles; copies no larger than the
// operands and 32 MiB.
#include <algorithm>
#include <limits>

#include "core/kernel.hpp"
#include "cuda/matmul/orders.hpp"
#include "cuda/matmul/quad_epilogue.cuh"
#include "cuda/matmul/sm90_plan.cuh"
#include "cuda/matmul/sm90_repack.hpp"

namespace kops::cuda {

extern const Kernel<MatmulProblem> kMatmulCublaslt, kMatmulCublasltStaged;

namespace gemm {
namespace {

constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;
constexpr std::int64_t kSpareWorkspace = std::int64_t{32} << 20;
/// With this many, the tiles in progress cover a square, which has the fewest inputs.
constexpr int kBandRows = 2048;

/// How the kernel will read one input.
struct Source {
  Stack stack;
  bool along_depth = true;
  bool repacked = false;
  bool transposed = false;

  /// `matrix` is [lines, K]: `a`, or the transpose of `b`.
  Source(const Strided<2>& matrix, std::int64_t lines, const MatmulProblem& problem,
         MatmulProblem::Operand operand)
      : along_depth(matrix.stride[1] == 1 || matrix.stride[0] != 1) {
    stack = along_depth
                ? stack_of_rows(matrix, lines, problem.k, problem, operand)
                : stack_of_rows(kops::transposed(matrix), problem.k, lines, problem, operand);
    transposed = !along_depth && stack.element_bytes == 1;
    repacked = transposed || !is_mappable(stack);
    along_depth = along_depth || transposed;
  }

  [[nodiscard]] std::int64_t workspace_bytes(std::int64_t alignment) const {
    if (!repacked) return 0;
    return round_up<std::int64_t>(plan_repacking(stack, transposed, alignment).target_bytes(),
                                  kWorkspaceAlignment);
  }
};

/// A problem turned so that `out` is row-major.
struct Product {
  MatmulProblem problem;
  Source a, b;
  Stack out;
  /// Of repacked lines: whole cache lines, which TMA reads fastest, unless they waste too much.
  std::int64_t alignment = kBoxRowBytes;

  explicit Product(const MatmulProblem& original)
      : problem(with_row_major_result(original)),
        a(problem.a, problem.m, problem, MatmulProblem::kA),
        b(transposed(problem.b), problem.n, problem, MatmulProblem::kB),
        out(stack_of_rows(problem.out, problem.m, problem.n, problem, MatmulProblem::kOut)) {
    const std::int64_t inputs = bytes_of(a.stack) + bytes_of(b.stack);
    if (workspace_bytes() > inputs + inputs / 4 || !fits_workspace()) alignment = sizeof(uint4);
  }

  /// No more than its memory, where lines overlap or repeat.
  static std::int64_t bytes_of(const Stack& stack) {
    std::int64_t span = stack.element_bytes;
    for (int axis = 0; axis < Stack::kAxes; ++axis) {
      span += (stack.extent[axis] - 1) * std::abs(stack.stride[axis]);
    }
    return std::min(stack.lines() * stack.line_bytes(), span);
  }

  [[nodiscard]] std::int64_t workspace_bytes() const {
    return a.workspace_bytes(alignment) + b.workspace_bytes(alignment);
  }

  /// TMA stores only rows of whole vectors, so that it never has to clip inside one.
  [[nodiscard]] bool maps_out() const {
    return is_mappable(out) && out.line_bytes() % sizeof(uint4) == 0;
  }

  [[nodiscard]] bool fits_workspace() const {
    const std::int64_t operands = bytes_of(a.stack) + bytes_of(b.stack) + bytes_of(out);
    return workspace_bytes() <= std::min(operands + kSpareWorkspace, kMaxRepackedBytes);
  }
};

const char* reject(const MatmulProblem& problem, const Device& /*device*/) {
  if (size_of(problem.a.dtype) > 2) return "it takes f16, bf16, int8 and fp8";
  if (problem.k == 0) return "K is 0";
  if (std::max({problem.m, problem.n, problem.k}) > kMaxExtent) return "a size is over 2^30";
  if (problem.batches.rank > kMaxBatchAxes) return "more than two batch axes do not merge";
  const std::int64_t tiles =
      ceil_div<std::int64_t>(problem.m, kPanelSide) * ceil_div<std::int64_t>(problem.n, kPanelSide);
  if (tiles > kMaxExtent / problem.batches.count) return "the result has over 2^30 tiles";
  if (problem.out.stride[0] != 1 && problem.out.stride[1] != 1) {
    return "out is neither row-major nor column-major";
  }
  if (const char* reason = quad_epilogue_objection(problem)) return reason;
  return Product(problem).fits_workspace() ? nullptr
                                           : "aligned copies of a and b would be too large";
}

enum Knob : std::uint8_t { kTilingIndex, kCluster };

Config make_config(const Choice& choice, const Product& product) {
  return {choice.name(),
          {static_cast<std::int64_t>(choice.tiling), choice.cluster},
          static_cast<std::size_t>(product.workspace_bytes())};
}

/// Whether cuBLASLt should clearly beat `time`, mostly since these tiles would leave SMs idle.
bool library_is_faster(const Product& product, double time, const Device& device) {
  constexpr double kMargin = 1.1;
  const MatmulProblem& problem = product.problem;
  const auto offers = [&](const Kernel<MatmulProblem>& kernel) {
    return kernel.reject(problem, device) == nullptr && !kernel.configs(problem, device).empty();
  };
  // On misaligned matrices it is several times slower, but for its kernels for a few vectors, which
  // take less time than repacking does.
  const bool repacks = product.workspace_bytes() > 0;
  if (repacks && std::min(problem.m, problem.n) <= 4) return offers(kMatmulCublaslt);
  const double direct = library_time(problem, device) * (repacks || !product.maps_out() ? 4 : 1);
  if (time < kMargin * direct) return false;
  // A second kernel reads back the f32 sums that the first wrote.
  const double sums = static_cast<double>(product.out.lines()) * problem.n;
  const double staged = direct + 2 + memory_time(2 * sizeof(float) * sums);
  return offers(kMatmulCublaslt) || (time > kMargin * staged && offers(kMatmulCublasltStaged));
}

/// Empty where cuBLASLt, which comes later in the table, should be the first guess.
std::vector<Config> configs(const MatmulProblem& problem, const Device& device) {
  constexpr double kWorthTiming = 1.4;
  const Product product(problem);
  const std::vector<Choice> choices = rank_choices(product.problem, device);
  const double best = choices.front().time;
  if (library_is_faster(product, best, device)) return {};

  std::vector<Config> found;
  for (const Choice& choice : choices) {
    if (choice.time < kWorthTiming * best) found.push_back(make_config(choice, product));
  }
  return found;
}

/// Any choice can be forced, listed or not. An empty name is the best guess.
std::optional<Config> restore(const MatmulProblem& problem, std::string_view name,
                              const Device& device) {
  const Product product(problem);
  for (const Choice& choice : rank_choices(product.problem, device)) {
    if (name.empty() || name == choice.name()) return make_config(choice, product);
  }
  return std::nullopt;
}

std::int64_t batch_extent(const MatmulProblem& problem, int from_end) {
  const int axis = problem.batches.rank - 1 - from_end;
  return axis < 0 ? 1 : problem.batches.extent[axis];
}

/// TMA fills lines past a matrix's edge with zeros more slowly than it loads real ones. So a tile
/// at the edge moves back over its neighbour and writes the same results again, unless `out` is
/// read.
int last_start(const MatmulProblem& problem, std::int64_t size, int tile_side) {
  constexpr std::int64_t kAlignedElements = 16;
  if (problem.beta != 0) return std::numeric_limits<int>::max();
  return static_cast<int>(round_up(std::max<std::int64_t>(size - tile_side, 0), kAlignedElements));
}

Schedule make_schedule(const MatmulProblem& problem, const Config& config, const Device& device) {
  const Tiling& tiling = kTilings[config.knobs[kTilingIndex]];
  const auto cluster = static_cast<int>(config.knobs[kCluster]);
  const int rows = ceil_div(static_cast<int>(problem.m), cluster * tiling.rows);
  const int columns = ceil_div(static_cast<int>(problem.n), tiling.columns);
  const int patches = rows * columns * static_cast<int>(problem.batches.count);
  const int band_rows = std::min(rows, kBandRows / (cluster * tiling.rows));
  return {
      .cluster = cluster,
      .clusters = std::min(patches, device.info().processors / cluster),
      .patches = patches,
      .patch_rows = rows,
      .patch_columns = columns,
      .last_row = last_start(problem, problem.m, tiling.rows),
      .last_column = last_start(problem, problem.n, tiling.columns),
      .full_bands = rows / band_rows,
      .batch_patches = Divisor(rows * columns),
      .inner_batches = Divisor(static_cast<int>(batch_extent(problem, 0))),
      .band_patches = Divisor(band_rows * columns),
      .band_rows = Divisor(band_rows),
      .last_band_rows = Divisor(std::max(rows % band_rows, 1)),
  };
}

/// Starts the copies that the inputs need, and points them there.
void repack_inputs(Product& product, std::byte* workspace, const Device& device) {
  std::array<Repacking, 2> copies;
  std::size_t count = 0;
  for (Source* source : {&product.a, &product.b}) {
    if (!source->repacked) continue;
    Repacking& copy = copies[count++];
    copy = plan_repacking(source->stack, source->transposed, product.alignment);
    copy.target.data = workspace;
    workspace += source->workspace_bytes(product.alignment);
    source->stack = copy.target;
  }
  if (count > 0) repack(std::span(copies).first(count), device);
}

/// For tiles that take `side` of its rows or columns, in clusters where `sharers` take the same.
Input make_input(const Source& source, DType dtype, int side, int sharers) {
  const int box_lines = (source.along_depth ? side : kPanelSide) / sharers;
  return {.map = make_map(source.stack, box_lines),
          .box_lines = box_lines,
          .dtype = dtype,
          .along_depth = source.along_depth,
          .has_inner_batches = source.stack.extent[Stack::kInnerBatch] > 1,
          .has_outer_batches = source.stack.extent[Stack::kOuterBatch] > 1};
}

BatchedMatrix batched(const Strided<2>& matrix, const MatmulProblem& problem, int operand) {
  const auto stride = [&](int axis) {
    return axis < 0 ? 0 : problem.batches.stride[axis][operand];
  };
  return {matrix, stride(problem.batches.rank - 1), stride(problem.batches.rank - 2)};
}

BiasForm form_of(const Strided<2>& bias) {
  if (!bias) return BiasForm::none;
  if (bias.stride[0] == 0) return BiasForm::by_column;
  return bias.stride[1] == 0 ? BiasForm::by_row : BiasForm::matrix;
}

Terms make_terms(const MatmulProblem& problem) {
  return {.any = problem.alpha != 1 || problem.beta != 0 || problem.bias || problem.scale_a ||
                 problem.scale_b || problem.activation != Activation::none,
          .activation = problem.activation,
          .bias_form = form_of(problem.bias),
          .alpha = static_cast<float>(problem.alpha),
          .beta = static_cast<float>(problem.beta),
          .scale_a = problem.scale_a,
          .scale_b = problem.scale_b,
          .bias = batched(problem.bias, problem, MatmulProblem::kBias)};
}

void run(const MatmulProblem& original, const Config& config, std::byte* workspace,
         const Device& device) {
  Product product(original);
  const MatmulProblem& problem = product.problem;
  repack_inputs(product, workspace, device);

  const bool out_is_mapped = product.maps_out();
  const auto tiling = static_cast<std::size_t>(config.knobs[kTilingIndex]);
  const Schedule schedule = make_schedule(problem, config, device);
  const Arguments args{
      .a = make_input(product.a, problem.a.dtype, kTilings[tiling].rows, 1),
      .b = make_input(product.b, problem.b.dtype, kTilings[tiling].columns, schedule.cluster),
      .out_map = out_is_mapped ? make_map(product.out, kWarpRows) : CUtensorMap{},
      .schedule = schedule,
      .m = static_cast<int>(problem.m),
      .n = static_cast<int>(problem.n),
      .steps = steps_of(problem),
      .prefetched_steps = prefetched_steps(problem),
      .out_is_mapped = out_is_mapped,
      .out = batched(problem.out, problem, MatmulProblem::kOut),
      .terms = make_terms(problem),
  };
  switch (family_of(problem.a.dtype)) {
    case Family::half: return launch_product<Family::half>(tiling, args, device);
    case Family::int8: return launch_product<Family::int8>(tiling, args, device);
    case Family::fp8: return launch_product<Family::fp8>(tiling, args, device);
  }
}

}  // namespace
}  // namespace gemm

extern const Kernel<MatmulProblem> kMatmulSm90Wgmma{.name = "sm90_wgmma",
                                                    .reject = gemm::reject,
                                                    .configs = gemm::configs,
                                                    .launch = gemm::run,
                                                    .restore = gemm::restore};

}  // namespace kops::cuda
