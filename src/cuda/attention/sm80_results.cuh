// From a warp's sums to the results of the mma.sync forward kernel.
#pragma once

#include "cuda/attention/finish_row.cuh"
#include "cuda/attention/sm80_work.cuh"

namespace kops::cuda::sm80 {

/// Hands a warp's 16 rows, from `first_row` of the sequence, to the merge kernel.
template <int kChannels>
__device__ __forceinline__ void store_piece(const Arguments& args, const Sequence& sequence,
                                            int first_row, const PartialSum (&parts)[2],
                                            const Accumulator<kChannels>& output) {
  const auto channels = static_cast<int>(args.problem.value_size);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = first_row + row_in_warp(half);
    if (row >= sequence.rows) continue;
    const std::int64_t slot = std::int64_t{blockIdx.x} * args.splits.rows + row;
    if (lane_column() == 0) args.splits.sums[slot] = parts[half];
    float* values = args.splits.values + slot * channels + lane_column();
#pragma unroll
    for (int chunk = 0; chunk < kChannels / 8; ++chunk) {
      const float* pair = &output.values[4 * chunk + 2 * half];
      if (8 * chunk < channels) *reinterpret_cast<float2*>(values + 8 * chunk) = {pair[0], pair[1]};
    }
  }
}

/// Writes a warp's 16 rows, from `first_row` of the sequence, to `out` and `lse`. They pass through
/// the same rows of `staging`, so that the stores are 16 bytes wide.
template <class T, int kRows, int kChannels>
__device__ __forceinline__ void store_rows(const Arguments& args, const Sequence& sequence,
                                           int kv_head, int first_row, const PartialSum (&parts)[2],
                                           const Accumulator<kChannels>& output,
                                           SharedTile<T, kRows, kChannels>& staging) {
  constexpr int kChunks = kChannels / 8;
  const AttentionProblem& problem = args.problem;
  const int member = lane_index() % kQuadLanes;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int index = first_row + row_in_warp(half);
    const auto staged = static_cast<int>(static_cast<unsigned>(index) % kRows);
    const bool real = index < sequence.rows;
    const Row row(args, kv_head, index);
    const float factor = finish_row(problem, sequence.index, row.head, sequence.q_start + row.query,
                                    parts[half], real && member == 0);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const float* pair = &output.values[4 * chunk + 2 * half];
      reinterpret_cast<std::uint32_t*>(&staging.chunk(staged, chunk))[member] =
          pack_scaled<T>(factor, pair);
    }
    __syncwarp();

    T* out = problem.out.typed_at<T>(sequence.index, sequence.q_start + row.query, row.head);
#pragma unroll
    for (int first = 0; first < kChunks; first += kQuadLanes) {
      const int chunk = first + member;
      if (real && 8 * chunk < static_cast<int>(problem.value_size)) {
        reinterpret_cast<uint4*>(out)[chunk] = staging.chunk(staged, chunk);
      }
    }
  }
}

}  // namespace kops::cuda::sm80
