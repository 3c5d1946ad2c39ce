// Sparse softmax and its backward for any strides, alignment, float type, length and option.
//
// Tiling: a warp takes a row. The forward passes over it three times: for the maximum, the sum and
// the result. The backward passes twice.
#include "core/kernel.hpp"
#include "core/sparse_softmax_problem.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

constexpr int kWarps = 8;

/// A stored element of a row.
struct Element {
  std::int64_t block;
  /// Within the block, and within the dense matrix.
  int column, j;
};

struct Row {
  const BlockLines& lines;
  std::int64_t batch, head;
  /// Within the dense matrix, and within its blocks.
  int i, in_block;

  /// Visits the lane's elements, so that each is read and written by one thread.
  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    const int size = lines.block_size;
    const BlockLines::Entries entries = lines.entries(head, i / size);
    for (auto n = static_cast<int>(threadIdx.x); n < entries.size() * size; n += kWarpSize) {
      const int entry = entries.begin + n / size;
      const int column = n % size;
      visit(Element{lines.block_index(head, entry), column, lines.across[entry] * size + column});
    }
  }

  template <class Value>
  [[nodiscard]] __device__ Value read(const Strided<4>& sparse, Element element) const {
    return load<Value>(sparse, batch, element.block, in_block, element.column);
  }

  template <class Value>
  __device__ void write(Value value, const Strided<4>& sparse, Element element) const {
    store(value, sparse, batch, element.block, in_block, element.column);
  }
};

template <class Value>
__device__ void process(const SparseSoftmaxProblem& problem, const Row& row) {
  const auto score = [&](Element element) -> Value {
    const int j = element.j;
    if (j > row.i + problem.diagonal || !keeps(problem.mask, row.batch, row.head, row.i, j)) {
      return -kInfinity<Value>;
    }
    Value terms = problem.bias ? load<Value>(problem.bias, row.batch, row.head, row.i, j) : 0;
    if (problem.key_bias) terms += load<Value>(problem.key_bias, row.batch, j);
    return fma(static_cast<Value>(problem.scale), row.read<Value>(problem.x, element), terms);
  };

  // Finite, so that a row of -inf needs no case of its own.
  Value top = std::numeric_limits<Value>::lowest();
  row.for_each([&](Element element) { top = fmax(top, score(element)); });
  top = reduce_lanes(top, Max{});

  double long_sum = 0;
  row.for_each([&](Element element) { long_sum += exp(score(element) - top); });
  long_sum = reduce_lanes(long_sum, Sum{});
  const Value sum = long_sum == 0 ? 1 + problem.hidden_row : static_cast<Value>(long_sum);

  row.for_each(
      [&](Element element) { row.write(exp(score(element) - top) / sum, problem.out, element); });
}

template <class Value>
__device__ void process(const SparseSoftmaxBackwardProblem& problem, const Row& row) {
  double long_sum = 0;
  row.for_each([&](Element element) {
    long_sum += row.read<Value>(problem.out, element) * row.read<Value>(problem.dout, element);
  });
  const auto sum = static_cast<Value>(reduce_lanes(long_sum, Sum{}));

  row.for_each([&](Element element) {
    const Value weight = static_cast<Value>(problem.scale) * row.read<Value>(problem.out, element);
    row.write(weight * (row.read<Value>(problem.dout, element) - sum), problem.dx, element);
  });
}

template <class Problem, class Value>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    process_rows(const __grid_constant__ Problem problem, const __grid_constant__ BlockLines lines,
                 std::int64_t rows) {
  const int height = lines.count * lines.block_size;
  for (std::int64_t index = std::int64_t{blockIdx.x} * kWarps + threadIdx.y; index < rows;
       index += std::int64_t{gridDim.x} * kWarps) {
    const std::int64_t matrix = index / height;
    const auto i = static_cast<int>(index % height);
    process<Value>(
        problem, {lines, matrix / problem.heads, matrix % problem.heads, i, i % lines.block_size});
  }
}

template <class Problem>
void run(const Problem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  const BlockLines& lines = problem.layout->by_row.lines;
  const std::int64_t rows = problem.batch * problem.heads * lines.count * lines.block_size;
  launch(problem.out.dtype == DType::f64 ? process_rows<Problem, double>
                                         : process_rows<Problem, float>,
         {striding_blocks(rows / kWarps, device), dim3(kWarpSize, kWarps)}, device, problem, lines,
         rows);
}

}  // namespace

extern const Kernel<SparseSoftmaxProblem> kSparseSoftmaxGeneric{
    .name = "generic", .launch = run<SparseSoftmaxProblem>, .fallback = true};

extern const Kernel<SparseSoftmaxBackwardProblem> kSparseSoftmaxBackwardGeneric{
    .name = "generic", .launch = run<SparseSoftmaxBackwardProblem>, .fallback = true};

}  // namespace kops::cuda
