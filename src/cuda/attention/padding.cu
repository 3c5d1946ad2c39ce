// Writes the padded rows of batched tensors, for any strides, alignment and float type.
//
// Tiling: a warp takes one row of one batch entry with all its heads, in 16-byte stores where the
// rows allow.
#include "cuda/attention/padding.hpp"

#include "cuda/element.cuh"
#include "cuda/launch.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 256;

/// A tensor that gets zeros. The default has nothing to clear.
struct Target {
  Strided<4> tensor;
  std::int64_t channels = 0;
  bool vectors = false;
};

Target target(const Strided<4>& tensor, std::int64_t channels) {
  return {tensor, channels, has_vector_rows(tensor, channels)};
}

/// The tensors of one side, queries or keys.
struct Padding {
  Sequences side;
  std::int64_t batch, heads;
  std::array<Target, 2> targets;
  /// May be absent.
  Strided<3> lse;
};

__global__ void __launch_bounds__(kThreads) fill_padding(const __grid_constant__ Padding padding) {
  const std::int64_t rows = padding.side.rows;
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;

  for (std::int64_t index = grid_thread() / kWarpSize; index < padding.batch * rows;
       index += grid_threads() / kWarpSize) {
    const std::int64_t b = index / rows;
    const std::int64_t row = index % rows;
    const RowRange sequence = padding.side[b];
    if (row >= sequence.start && row < sequence.start + sequence.length) continue;

    for (const auto& [tensor, channels, vectors] : padding.targets) {
      const int width = vectors ? kVectorBytes / size_of(tensor.dtype) : 1;
      const std::int64_t per_head = channels / width;
      for (std::int64_t i = lane; i < padding.heads * per_head; i += kWarpSize) {
        std::byte* address = tensor.at(b, row, i / per_head, i % per_head * width);
        if (vectors) {
          *reinterpret_cast<uint4*>(address) = {};
        } else {
          store_as(address, tensor.dtype, 0.0F);
        }
      }
    }
    for (std::int64_t head = lane; padding.lse && head < padding.heads; head += kWarpSize) {
      store(-kInfinity<float>, padding.lse, b, head, row);
    }
  }
}

void fill(const Padding& padding, const Device& device) {
  const std::int64_t rows = padding.batch * padding.side.rows;
  if (padding.side.packed || padding.side.uniform() || rows == 0 || padding.heads == 0) return;
  const auto blocks = ceil_div<std::int64_t>(rows * kWarpSize, kThreads);
  launch(fill_padding, {striding_blocks(blocks, device), kThreads}, device, padding);
}

}  // namespace

void fill_padded_rows(const AttentionProblem& problem, const Device& device) {
  fill({.side = problem.queries,
        .batch = problem.batch,
        .heads = problem.heads,
        .targets = {target(problem.out, problem.value_size)},
        .lse = problem.lse},
       device);
}

void fill_padded_gradients(const AttentionBackwardProblem& problem, const Device& device) {
  const AttentionProblem& forward = problem.forward;
  fill({.side = forward.queries,
        .batch = forward.batch,
        .heads = forward.heads,
        .targets = {target(problem.dq, forward.head_size)}},
       device);
  fill({.side = forward.keys,
        .batch = forward.batch,
        .heads = forward.kv_heads,
        .targets = {target(problem.dk, forward.head_size), target(problem.dv, forward.value_size)}},
       device);
}

}  // namespace kops::cuda
