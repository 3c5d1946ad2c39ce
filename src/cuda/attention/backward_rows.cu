// The memory-bound passes around a tensor-core backward kernel (backward_rows.hpp, row_sums.cuh).
//
// Tiling: a block takes 32 rows of one head, 8 lanes a row. Blocks run from the last head to the
// first, against the main kernel's order, so that each kernel starts on what the last left in L2.
#include "cuda/attention/backward_rows.hpp"
#include "cuda/attention/eligibility.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

constexpr int kRowLanes = 8;
constexpr int kBlockRows = 32;

/// Each head of each sequence gets `slots` blocks, which stride over its rows.
struct RowWalk {
  Sequences side;
  unsigned heads, slots;
  std::int64_t blocks;

  RowWalk(const Sequences& side, std::int64_t batch, std::int64_t heads)
      : side(side), heads(static_cast<unsigned>(heads)) {
    // A wild hint must not overflow the grid.
    const std::int64_t wanted = ceil_div<std::int64_t>(side.expected_length, kBlockRows);
    slots = static_cast<unsigned>(clamp_to<std::int64_t>(wanted, 1, kMaxBlocks / (batch * heads)));
    blocks = batch * heads * slots;
  }

  [[nodiscard]] Grid grid() const {
    return {.blocks = blocks, .threads = dim3(kRowLanes, kBlockRows), .early_start = true};
  }

  /// Calls function(sequence, head, row, real) with whole warps; `row` counts from the entry's
  /// start.
  template <class Function>
  __device__ void for_each_row(const Function& function) const {
    ptx::follow_previous_kernel();
    const unsigned block = gridDim.x - 1 - blockIdx.x;
    const auto sequence = static_cast<int>(block / slots / heads);
    const auto head = static_cast<int>(block / slots % heads);
    const auto [start, length] = side[sequence];
    for (std::int64_t first = std::int64_t{block % slots} * kBlockRows; first < length;
         first += std::int64_t{slots} * kBlockRows) {
      function(sequence, head, static_cast<int>(start + first + threadIdx.y),
               first + threadIdx.y < length);
    }
  }
};

template <class T>
__global__ void __launch_bounds__(kRowLanes* kBlockRows)
    prepare_rows(const __grid_constant__ AttentionBackwardProblem problem, const BackwardRows rows,
                 const __grid_constant__ RowWalk walk) {
  const AttentionProblem& forward = problem.forward;
  const int lane = static_cast<int>(threadIdx.x);
  walk.for_each_row([&](int sequence, int head, int row, bool real) {
    const T* out = forward.out.typed_at<T>(sequence, row, head);
    const T* dout = problem.dout.typed_at<T>(sequence, row, head);
    const float lse = real ? *forward.lse.typed_at<float>(sequence, head, row) : 0;
    const int channels = real ? static_cast<int>(forward.value_size) : 0;
    float delta =
        reduce_lanes(partial_delta<kRowLanes, 2>(out, dout, channels, lane), Sum{}, kRowLanes);
    if (!real) return;

    const std::int64_t index = rows.dq.index(sequence, head, row);
    for (int slab = 0; slab < rows.dq.slabs; ++slab) {
      rows.dq.row(slab, index)[lane] = {};
      rows.dq.row(slab, index)[lane + kRowLanes] = {};
    }
    if (lane != 0) return;
    if (problem.dlse) delta -= *problem.dlse.typed_at<float>(sequence, head, row);
    rows.statistics[index] = statistics_of(lse, delta);
  });
}

/// A lane takes 16 channels: the four chunks that a quad once held.
template <class T>
__global__ void __launch_bounds__(kRowLanes* kBlockRows)
    round_rows(const __grid_constant__ Rounding rounding, const __grid_constant__ RowWalk walk) {
  const RowSums& sums = rounding.sums;
  walk.for_each_row([&](int sequence, int head, int row, bool real) {
    const std::int64_t index = sums.index(sequence, head, row);
    T* target = rounding.gradient.typed_at<T>(sequence, row, head);
    for (int step = static_cast<int>(threadIdx.x); real && 16 * step < rounding.channels;
         step += kRowLanes) {
      float4 totals[kQuadLanes] = {};
      for (int part = 0; part < rounding.parts; ++part) {
        const float4* chunks =
            sums.row(part * sums.slabs + step / 4, index) + RowSums::position(index, step, 0);
#pragma unroll
        for (int i = 0; i < kQuadLanes; ++i) {
          const float4 term = chunks[i];
          totals[i] = {totals[i].x + term.x, totals[i].y + term.y, totals[i].z + term.z,
                       totals[i].w + term.w};
        }
      }
      const auto round = [&](float low, float high) {
        return ptx::pack<T>(rounding.factor * low, rounding.factor * high);
      };
      const auto& [a, b, c, d] = totals;
      auto* vectors = reinterpret_cast<uint4*>(target + 16 * step);
      vectors[0] = {round(a.x, a.y), round(b.x, b.y), round(c.x, c.y), round(d.x, d.y)};
      if (16 * step + 8 < rounding.channels) {
        vectors[1] = {round(a.z, a.w), round(b.z, b.w), round(c.z, c.w), round(d.z, d.w)};
      }
    }
  });
}

}  // namespace

const char* reject_for_tensor_cores(const AttentionBackwardProblem& problem) {
  const AttentionProblem& forward = problem.forward;
  if (const char* reason = reject_for_tensor_cores(forward)) return reason;
  if (max_tiles(forward.keys, forward.batch, forward.heads, 32) >= kMaxRows)
    return "it takes fewer than 2^28 key tiles";
  if (!is_aligned(problem.dlse.data, sizeof(float))) return "dlse is not aligned to its type";
  return reject_rows({&problem.dout, &problem.dq, &problem.dk, &problem.dv});
}

void prepare_backward_rows(const AttentionBackwardProblem& problem, const BackwardRows& rows,
                           const Device& device) {
  const AttentionProblem& forward = problem.forward;
  const RowWalk walk(forward.queries, forward.batch, forward.heads);
  launch(forward.q.dtype == DType::f16 ? prepare_rows<__half> : prepare_rows<__nv_bfloat16>,
         walk.grid(), device, problem, rows, walk);
}

void round_row_sums(const Rounding& rounding, const Sequences& side, std::int64_t batch,
                    const Device& device) {
  const RowWalk walk(side, batch, rounding.sums.index.heads);
  launch(rounding.gradient.dtype == DType::f16 ? round_rows<__half> : round_rows<__nv_bfloat16>,
         walk.grid(), device, rounding, walk);
}

}  // namespace kops::cuda
