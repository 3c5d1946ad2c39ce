// Matmul whose epilogue cuBLASLt cannot do, or not exactly: cuBLASLt leaves the bare sums in the
// workspace, unrounded, and a second kernel finishes them into an `out` of any strides.
//
// Limits: those of the `cublaslt` kernel on a and b. The workspace holds every sum.
#include "core/kernel.hpp"
#include "cuda/launch.cuh"
#include "cuda/matmul/epilogue.cuh"

namespace kops::cuda {

extern const Kernel<MatmulProblem> kMatmulCublaslt;

namespace {

constexpr int kThreads = 256;
/// Rows of sums are padded to whole vectors, which the fast algorithms need.
constexpr std::int64_t kPitchMultiple = 4;

std::int64_t pitch_of(const MatmulProblem& problem) {
  return round_up(problem.n, kPitchMultiple);
}

std::size_t sums_size(const MatmulProblem& problem) {
  const std::int64_t count = problem.batches.count * problem.m * pitch_of(problem);
  return round_up<std::size_t>(count * size_of(accumulator_type(problem.a.dtype)),
                               kWorkspaceAlignment);
}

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

Config with_room_for_sums(Config config, const MatmulProblem& problem) {
  config.workspace_size += sums_size(problem);
  return config;
}

const char* reject(const MatmulProblem& problem, const Device& device) {
  if (const char* reason = kMatmulCublaslt.reject(bare_product(problem, nullptr), device)) {
    return reason;
  }
  const bool direct = kMatmulCublaslt.reject(problem, device) == nullptr &&
                      !kMatmulCublaslt.configs(problem, device).empty();
  return direct ? "cublaslt does the same in one pass" : nullptr;
}

std::vector<Config> configs(const MatmulProblem& problem, const Device& device) {
  std::vector<Config> found = kMatmulCublaslt.configs(bare_product(problem, nullptr), device);
  for (Config& config : found) {
    config = with_room_for_sums(config, problem);
  }
  return found;
}

std::optional<Config> restore(const MatmulProblem& problem, std::string_view name,
                              const Device& device) {
  const auto config = kMatmulCublaslt.restore(bare_product(problem, nullptr), name, device);
  if (!config) return std::nullopt;
  return with_room_for_sums(*config, problem);
}

void run(const MatmulProblem& problem, const Config& config, std::byte* workspace,
         const Device& device) {
  const std::size_t size = sums_size(problem);
  const Config product_config{{}, config.knobs, config.workspace_size - size};
  kMatmulCublaslt.launch(bare_product(problem, workspace), product_config, workspace + size,
                         device);

  const auto pieces = ceil_div<std::int64_t>(problem.n, 4 * kThreads);
  const Grid grid{striding_blocks(problem.batches.count * problem.m * pieces, device), kThreads};
  with_accumulator_type(problem.a.dtype, [&]<class Accumulator>(std::type_identity<Accumulator>) {
    launch(finish_sums<Accumulator>, grid, device, problem,
           reinterpret_cast<const Accumulator*>(workspace), pitch_of(problem), pieces);
  });
}

}  // namespace

extern const Kernel<MatmulProblem> kMatmulCublasltStaged{.name = "cublaslt_staged",
                                                         .reject = reject,
                                                         .configs = configs,
                                                         .launch = run,
                                                         .restore = restore};

}  // namespace kops::cuda
