// Softmax for any strides, alignment, float type, length and option.
//
// Tiling: a thread, a warp or a block takes a row, and passes over it three times: for the maximum,
// the sum and the result. A thread for each row coalesces when the axis is not the innermost.
#include "core/kernel.hpp"
#include "core/softmax_problem.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 256;

// Rounded products: fused with the subtraction of the maximum, they would leave a residue that
// overflows exp() for huge scores.
__device__ float product(float left, float right) {
  return __fmul_rn(left, right);
}

__device__ double product(double left, double right) {
  return __dmul_rn(left, right);
}

template <class Value>
__device__ void normalise_row(const SoftmaxProblem& problem, std::int64_t row,
                              std::int64_t length) {
  const auto offsets = problem.rows.offsets(row);
  const Strided<1> x = problem.x.shifted(offsets[SoftmaxProblem::kX]);
  const Strided<1> out = problem.out.shifted(offsets[SoftmaxProblem::kOut]);
  const Strided<1> bias = problem.bias.shifted(offsets[SoftmaxProblem::kBias]);
  const Strided<1> mask = problem.mask.shifted(offsets[SoftmaxProblem::kMask]);
  const auto score = [&](std::int64_t i) -> Value {
    if (!keeps(mask, i)) return -kInfinity<Value>;
    const Value scaled = product(static_cast<Value>(problem.scale), load<Value>(x, i));
    return bias ? scaled + load<Value>(bias, i) : scaled;
  };

  // Finite, so that a row of -inf needs no case of its own.
  Value top = std::numeric_limits<Value>::lowest();
  for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    top = fmax(top, score(i));
  }
  top = reduce_row(top, Max{});

  // In f64, since one thread may add millions of terms in turn.
  double long_sum = 0;
  for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    long_sum += exp(score(i) - top);
  }
  long_sum = reduce_row(long_sum, Sum{});
  const Value sum = long_sum == 0 ? 1 : static_cast<Value>(long_sum);
  const Value log_sum = long_sum == 0 ? 0 : static_cast<Value>(log(long_sum));

  for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    const Value shifted = score(i) - top;
    store(problem.log ? shifted - log_sum : exp(shifted) / sum, out, i);
  }
}

template <class Value>
__global__ void __launch_bounds__(kThreads)
    softmax_rows(const __grid_constant__ SoftmaxProblem problem) {
  const std::int64_t step = std::int64_t{gridDim.x} * blockDim.y;
  for (std::int64_t first = std::int64_t{blockIdx.x} * blockDim.y; first < problem.rows.count;
       first += step) {
    // Threads past the last row still join their warp's reductions.
    const std::int64_t row = first + threadIdx.y;
    const bool exists = row < problem.rows.count;
    normalise_row<Value>(problem, exists ? row : 0, exists ? problem.length : 0);
  }
}

std::vector<Config> configs(const SoftmaxProblem& problem, const Device& device) {
  const Config thread{"thread", {1}};
  const Config warp{"warp", {kWarpSize}};
  const Config block{"block", {kThreads}};
  const bool many_rows = problem.rows.count >= std::int64_t{kWarpSize} * device.info().processors;
  if (problem.length < 8 || (many_rows && std::abs(problem.x.stride[0]) > 1)) return {thread, warp};
  if (problem.length <= 1024) return {warp, block, thread};
  return {block, warp};
}

void run(const SoftmaxProblem& problem, const Config& config, std::byte* /*workspace*/,
         const Device& device) {
  const std::int64_t lanes = config.knobs[0];
  const std::int64_t rows = kThreads / lanes;
  launch(problem.x.dtype == DType::f64 ? softmax_rows<double> : softmax_rows<float>,
         {striding_blocks(ceil_div(problem.rows.count, rows), device), dim3(lanes, rows)}, device,
         problem);
}

}  // namespace

extern const Kernel<SoftmaxProblem> kSoftmaxGeneric{
    .name = "generic", .configs = configs, .launch = run, .fallback = true};

}  // namespace kops::cuda
