// Softmax and its backward pass, for any strides, alignment, float type, length and option.
//
// Tiling: a thread, a warp or a block takes a row, and passes over it for the maximum (forward
// only), the sum and the result. A thread for each row coalesces when the axis is not the
// innermost.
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
__device__ void compute_row(const SoftmaxProblem& problem, std::int64_t row, std::int64_t length) {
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
__device__ void compute_row(const SoftmaxBackwardProblem& problem, std::int64_t row,
                            std::int64_t length) {
  const auto offsets = problem.rows.offsets(row);
  const Strided<1> dout = problem.dout.shifted(offsets[SoftmaxBackwardProblem::kDout]);
  const Strided<1> out = problem.out.shifted(offsets[SoftmaxBackwardProblem::kOut]);
  const Strided<1> dx = problem.dx.shifted(offsets[SoftmaxBackwardProblem::kDx]);
  const Strided<1> mask = problem.mask.shifted(offsets[SoftmaxBackwardProblem::kMask]);

  double long_sum = 0;
  for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    if (!keeps(mask, i)) continue;
    const auto gradient = load<Value>(dout, i);
    long_sum += problem.log ? gradient : gradient * load<Value>(out, i);
  }
  const auto sum = static_cast<Value>(reduce_row(long_sum, Sum{}));

  for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    const auto gradient = load<Value>(dout, i);
    const auto result = load<Value>(out, i);
    const Value unscaled = problem.log ? gradient - exp(result) * sum : result * (gradient - sum);
    store(keeps(mask, i) ? static_cast<Value>(problem.scale) * unscaled : 0, dx, i);
  }
}

template <class Value, class Problem>
__global__ void __launch_bounds__(kThreads) softmax_rows(const __grid_constant__ Problem problem) {
  const std::int64_t step = std::int64_t{gridDim.x} * blockDim.y;
  for (std::int64_t first = std::int64_t{blockIdx.x} * blockDim.y; first < problem.rows.count;
       first += step) {
    // Threads past the last row still join their warp's reductions.
    const std::int64_t row = first + threadIdx.y;
    const bool exists = row < problem.rows.count;
    compute_row<Value>(problem, exists ? row : 0, exists ? problem.length : 0);
  }
}

template <class Problem>
std::vector<Config> configs(const Problem& problem, const Device& device) {
  const Config thread{"thread", {1}};
  const Config warp{"warp", {kWarpSize}};
  const Config block{"block", {kThreads}};
  const bool many_rows = problem.rows.count >= std::int64_t{kWarpSize} * device.info().processors;
  if (problem.length < 8 || (many_rows && std::abs(problem.out.stride[0]) > 1)) {
    return {thread, warp};
  }
  if (problem.length <= 1024) return {warp, block, thread};
  return {block, warp};
}

template <class Problem>
void run(const Problem& problem, const Config& config, std::byte* /*workspace*/,
         const Device& device) {
  const std::int64_t lanes = config.knobs[0];
  const std::int64_t rows = kThreads / lanes;
  launch(problem.out.dtype == DType::f64 ? softmax_rows<double, Problem>
                                         : softmax_rows<float, Problem>,
         {striding_blocks(ceil_div(problem.rows.count, rows), device), dim3(lanes, rows)}, device,
         problem);
}

}  // namespace

extern const Kernel<SoftmaxProblem> kSoftmaxGeneric{
    .name = "generic", .configs = configs, .launch = run, .fallback = true};

extern const Kernel<SoftmaxBackwardProblem> kSoftmaxBackwardGeneric{
    .name = "generic", .configs = configs, .launch = run, .fallback = true};

}  // namespace kops::cuda
