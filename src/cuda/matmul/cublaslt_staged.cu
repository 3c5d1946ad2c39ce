// Matmul whose epilogue cuBLASLt cannot do, or not exactly: cuBLASLt leaves the bare sums in the
// workspace, unrounded, and a second kernel finishes them into an `out` of any strides.
//
// Sums are wider than most results, so a large product is cut into slabs that take turns in the
// workspace, which never exceeds the size of `out` plus 32 MiB.
//
// Limits: those of the `cublaslt` kernel on a and b.
#include "core/kernel.hpp"
#include "cuda/launch.cuh"
#include "cuda/matmul/epilogue.cuh"

namespace kops::cuda {

extern const Kernel<MatmulProblem> kMatmulCublaslt;

namespace {

constexpr int kThreads = 256;
/// Rows of sums are padded to whole vectors, which the fast algorithms need.
constexpr std::int64_t kPitchMultiple = 4;
/// The workspace beyond the size of `out`. Half of it is left to cuBLASLt.
constexpr std::size_t kSpareBytes = std::size_t{32} << 20;
/// Slabs of rows or columns start at multiples of this, which keeps them aligned to 16 bytes.
constexpr std::int64_t kLineMultiple = 16;

std::int64_t pitch_of(const MatmulProblem& problem) {
  return round_up(problem.n, kPitchMultiple);
}

std::size_t sums_size(const MatmulProblem& problem) {
  const std::int64_t count = problem.batches.count * problem.m * pitch_of(problem);
  return round_up<std::size_t>(count * size_of(accumulator_type(problem.a.dtype)),
                               kWorkspaceAlignment);
}

std::size_t result_size(const MatmulProblem& problem) {
  return problem.batches.count * problem.m * problem.n * size_of(problem.out.dtype);
}

/// A problem cut along its longest axis into pieces that are equal, but for the last.
class Slabs {
 public:
  explicit Slabs(const MatmulProblem& problem)
      : whole_(problem),
        axis_(problem.m >= problem.n ? kRows : kColumns),
        extent_(std::max(problem.m, problem.n)) {
    for (int axis = 0; axis < problem.batches.rank; ++axis) {
      if (problem.batches.extent[axis] <= extent_) continue;
      axis_ = axis;
      extent_ = problem.batches.extent[axis];
    }
    const auto wanted = static_cast<std::int64_t>(
        ceil_div(sums_size(problem), result_size(problem) + kSpareBytes / 2));
    thickness_ = round_up(ceil_div(extent_, wanted), axis_ < 0 ? kLineMultiple : 1);
  }

  [[nodiscard]] std::int64_t count() const { return ceil_div(extent_, thickness_); }

  MatmulProblem operator[](std::int64_t index) const {
    const std::int64_t first = index * thickness_;
    const std::int64_t thickness = std::min(thickness_, extent_ - first);
    MatmulProblem slab = whole_;
    if (axis_ == kRows) {
      slab.m = thickness;
      skip(first, 0, slab.a, slab.out, slab.bias, slab.scale_a);
    } else if (axis_ == kColumns) {
      slab.n = thickness;
      skip(first, 1, slab.b, slab.out, slab.bias);
      skip(first, 0, slab.scale_b);
    } else {
      slab.batches.extent[axis_] = thickness;
      slab.batches.count = whole_.batches.count / extent_ * thickness;
      const std::array operands{&slab.a, &slab.b, &slab.out, &slab.bias};
      for (int operand = 0; operand < MatmulProblem::kOperands; ++operand) {
        *operands[operand] =
            operands[operand]->shifted(first * slab.batches.stride[axis_][operand]);
      }
    }
    return slab;
  }

 private:
  /// Any other axis is one of the batches'.
  static constexpr int kRows = -1;
  static constexpr int kColumns = -2;

  template <class... Arrays>
  static void skip(std::int64_t entries, int axis, Arrays&... arrays) {
    ((arrays = arrays.shifted(entries * arrays.stride[axis])), ...);
  }

  const MatmulProblem& whole_;
  int axis_;
  std::int64_t extent_;
  std::int64_t thickness_ = 0;
};

/// a @ b alone, into [batch, m, pitch] at `sums`.
MatmulProblem bare_product(const MatmulProblem& problem, std::byte* sums) {
  MatmulProblem bare;
  bare.m = problem.m;
  bare.n = problem.n;
  bare.k = problem.k;
  bare.a = problem.a;
  bare.b = problem.b;
  bare.out = {sums, accumulator_type(problem.a.dtype), {pitch_of(problem), 1}, true};
  bare.tf32 = problem.tf32;
  bare.batches = problem.batches;
  std::int64_t stride = problem.m * pitch_of(problem);
  for (int axis = bare.batches.rank - 1; axis >= 0; --axis) {
    bare.batches.stride[axis][MatmulProblem::kOut] = stride;
    stride *= bare.batches.extent[axis];
  }
  return bare;
}

/// A block takes a row, or a piece of a long one, so that the divisions are not per element.
template <class Accumulator>
__global__ void __launch_bounds__(kThreads)
    finish_sums(const __grid_constant__ MatmulProblem problem, const Accumulator* sums,
                std::int64_t pitch, std::int64_t pieces) {
  for (std::int64_t index = blockIdx.x; index < problem.batches.count * problem.m * pieces;
       index += gridDim.x) {
    const std::int64_t row = index / pieces;
    const BatchOffsets batch = problem.batches.offsets(row / problem.m);
    const std::int64_t i = row % problem.m;
    for (std::int64_t j = index % pieces * kThreads + threadIdx.x; j < problem.n;
         j += pieces * kThreads) {
      finish_element(problem, batch, i, j, sums[row * pitch + j]);
    }
  }
}

/// A config of the first slab's product, with room for the sums, if it serves every slab.
std::optional<Config> for_all_slabs(Config config, const MatmulProblem& problem,
                                    const Device& device) {
  const Slabs slabs(problem);
  if (slabs.count() > 1) {
    const MatmulProblem last = bare_product(slabs[slabs.count() - 1], nullptr);
    if (kMatmulCublaslt.reject(last, device) != nullptr) return std::nullopt;
    const std::optional<Config> at_end = kMatmulCublaslt.restore(last, config.name, device);
    if (!at_end) return std::nullopt;
    config.workspace_size = std::max(config.workspace_size, at_end->workspace_size);
  }
  config.workspace_size += sums_size(slabs[0]);
  if (config.workspace_size > result_size(problem) + kSpareBytes) return std::nullopt;
  return config;
}

MatmulProblem first_product(const MatmulProblem& problem) {
  return bare_product(Slabs(problem)[0], nullptr);
}

const char* reject(const MatmulProblem& problem, const Device& device) {
  if (const char* reason = kMatmulCublaslt.reject(first_product(problem), device)) return reason;
  const bool direct = kMatmulCublaslt.reject(problem, device) == nullptr &&
                      !kMatmulCublaslt.configs(problem, device).empty();
  return direct ? "cublaslt does the same in one pass" : nullptr;
}

std::vector<Config> configs(const MatmulProblem& problem, const Device& device) {
  std::vector<Config> found;
  for (const Config& product : kMatmulCublaslt.configs(first_product(problem), device)) {
    if (auto config = for_all_slabs(product, problem, device)) found.push_back(std::move(*config));
  }
  return found;
}

std::optional<Config> restore(const MatmulProblem& problem, std::string_view name,
                              const Device& device) {
  const auto product = kMatmulCublaslt.restore(first_product(problem), name, device);
  return product ? for_all_slabs(*product, problem, device) : std::nullopt;
}

void finish(const MatmulProblem& slab, const std::byte* sums, const Device& device) {
  const auto pieces = ceil_div<std::int64_t>(slab.n, 4 * kThreads);
  const Grid grid{striding_blocks(slab.batches.count * slab.m * pieces, device), kThreads};
  with_accumulator_type(slab.a.dtype, [&]<class Accumulator>(std::type_identity<Accumulator>) {
    launch(finish_sums<Accumulator>, grid, device, slab, reinterpret_cast<const Accumulator*>(sums),
           pitch_of(slab), pieces);
  });
}

void run(const MatmulProblem& problem, const Config& config, std::byte* workspace,
         const Device& device) {
  const Slabs slabs(problem);
  const std::size_t size = sums_size(slabs[0]);
  const Config product_config{{}, config.knobs, config.workspace_size - size};
  for (std::int64_t index = 0; index < slabs.count(); ++index) {
    const MatmulProblem slab = slabs[index];
    kMatmulCublaslt.launch(bare_product(slab, workspace), product_config, workspace + size, device);
    finish(slab, workspace, device);
  }
}

}  // namespace

extern const Kernel<MatmulProblem> kMatmulCublasltStaged{.name = "cublaslt_staged",
                                                         .reject = reject,
                                                         .configs = configs,
                                                         .launch = run,
                                                         .restore = restore};

}  // namespace kops::cuda
