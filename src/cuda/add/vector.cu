// out = x + y in 16-byte vectors.
//
// Tiling: a block is [rows][lanes] threads, and each thread takes `kVectors` vectors of one row,
// all loaded before the first is stored. A long row spans several blocks, of which the first also
// adds the elements before and after the row's whole vectors.
//
// Limits: contiguous rows, which start at the same offset within 16 bytes in all three tensors.
#include <bit>

#include "core/add_problem.hpp"
#include "core/kernel.hpp"
#include "core/text.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 256;
/// One lane for each element that a row's head or tail can have.
constexpr int kMinLanes = 8;

template <class T>
__device__ T add_pair(T x, T y) {
  return static_cast<T>(static_cast<SumType<T>>(x) + static_cast<SumType<T>>(y));
}

template <class T, int kVectors>
__global__ void __launch_bounds__(kThreads)
    add_vectors(const __grid_constant__ AddProblem problem, unsigned blocks_per_row) {
  const unsigned row_group = blockIdx.x / blocks_per_row;
  const unsigned piece = blockIdx.x % blocks_per_row;
  const std::int64_t row = std::int64_t{row_group} * blockDim.y + threadIdx.y;
  if (row >= problem.rows.count) return;

  const auto offsets = problem.rows.offsets(row);
  const T* x = reinterpret_cast<const T*>(problem.x.data) + offsets[AddProblem::kX];
  const T* y = reinterpret_cast<const T*>(problem.y.data) + offsets[AddProblem::kY];
  T* out = reinterpret_cast<T*>(problem.out.data) + offsets[AddProblem::kOut];
  const VectorSplit<T, std::int64_t> split(out, problem.length);
  const std::int64_t first = std::int64_t{piece} * kVectors * blockDim.x + threadIdx.x;

  Vector<T> xs[kVectors];
  Vector<T> ys[kVectors];
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    const std::int64_t vector = first + i * blockDim.x;
    if (vector >= split.vectors) break;
    xs[i] = Vector<T>::load(x + split.vector_start(vector));
    ys[i] = Vector<T>::load(y + split.vector_start(vector));
  }
#pragma unroll
  for (int i = 0; i < kVectors; ++i) {
    const std::int64_t vector = first + i * blockDim.x;
    if (vector >= split.vectors) break;
#pragma unroll
    for (int j = 0; j < Vector<T>::kSize; ++j) {
      xs[i].values[j] = add_pair(xs[i].values[j], ys[i].values[j]);
    }
    xs[i].store(out + split.vector_start(vector));
  }

  if (first < split.head) out[first] = add_pair(x[first], y[first]);
  if (first < split.tail) {
    const std::int64_t last = problem.length - 1 - first;
    out[last] = add_pair(x[last], y[last]);
  }
}

struct Tiling {
  int lanes = 0;
  std::int64_t blocks_per_row = 0;
  std::int64_t blocks = 0;

  Tiling(const AddProblem& problem, std::int64_t vectors_per_thread) {
    const std::int64_t threads =
        ceil_div(problem.length * size_of(problem.out.dtype), kVectorBytes * vectors_per_thread);
    lanes = static_cast<int>(
        std::bit_ceil<std::uint64_t>(clamp_to<std::int64_t>(threads, kMinLanes, kThreads)));
    blocks_per_row = ceil_div<std::int64_t>(threads, lanes);
    blocks = blocks_per_row * ceil_div<std::int64_t>(problem.rows.count, kThreads / lanes);
  }
};

const char* reject(const AddProblem& problem, const Device& /*device*/) {
  if (problem.x.stride[0] != 1 || problem.y.stride[0] != 1 || problem.out.stride[0] != 1) {
    return "the innermost axis is not contiguous in all three tensors";
  }
  if (!splits_alike(problem.x, AddProblem::kX, problem.out, AddProblem::kOut, problem.rows) ||
      !splits_alike(problem.y, AddProblem::kY, problem.out, AddProblem::kOut, problem.rows)) {
    return "the tensors' rows are not aligned alike";
  }
  return Tiling(problem, 1).blocks > kMaxBlocks ? "too many elements for one grid" : nullptr;
}

std::vector<Config> configs(const AddProblem& /*problem*/, const Device& /*device*/) {
  return {{"x1", {1}}, {"x4", {4}}};
}

void run(const AddProblem& problem, const Config& config, std::byte* /*workspace*/,
         const Device& device) {
  const std::int64_t vectors_per_thread = config.knobs[0];
  const Tiling tiling(problem, vectors_per_thread);
  with_float_type(problem.out.dtype, [&]<class T>(std::type_identity<T>) {
    launch(vectors_per_thread == 1 ? add_vectors<T, 1> : add_vectors<T, 4>,
           {tiling.blocks, dim3(tiling.lanes, kThreads / tiling.lanes)}, device, problem,
           static_cast<unsigned>(tiling.blocks_per_row));
  });
}

}  // namespace

extern const Kernel<AddProblem> kAddVector{
    .name = "vector", .reject = reject, .configs = configs, .launch = run};

}  // namespace kops::cuda
