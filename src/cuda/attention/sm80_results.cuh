// From a warp's sums to the results of the mma.sync forward kernel: merging and storing.
//
// Partial results keep their reference and sum apart. A log-sum-exp would round the sum away when
// scores are huge.
#pragma once

#include "cuda/attention/sm80_work.cuh"

namespace kops::cuda::sm80 {

__device__ __forceinline__ PartialSum empty_sum() {
  return {-kInfinity<float>, 0};
}

/// The whole warp must call it.
__device__ __forceinline__ PartialSum partial_sum(const OnlineSoftmax& softmax, int half,
                                                  const SoftmaxScale& scale) {
  const RowTotal total = softmax.total(half, -kInfinity<float>, scale);
  if (total.factor == 0) return empty_sum();
  return {total.lse + __logf(total.factor), __fdividef(1, total.factor)};
}

/// What moves a part's sums to the reference `top`, which is no smaller than its own.
__device__ __forceinline__ float weight_of(const PartialSum& part, float top) {
  return part.sum == 0 ? 0 : __expf(part.reference - top);
}

/// A weight of zero gives zero even from NaN, which a row that sees nothing may have picked up.
__device__ __forceinline__ float weighted(float weight, float value) {
  return weight == 0 ? 0 : weight * value;
}

/// Adds the sink, writes lse if `writes_lse`, and returns what turns the row's sums into results.
__device__ __forceinline__ float finish_row(const AttentionProblem& problem,
                                            const Sequence& sequence, const Row& row,
                                            const PartialSum& part, bool writes_lse) {
  const Strided<1>& sinks = problem.sinks;
  const float sink = sinks ? load_float(sinks.at(row.head), sinks.dtype) : -kInfinity<float>;
  RowTotal total{0, sink};
  if (part.sum != 0) {
    const float top = fmaxf(part.reference, sink);
    const float weight = weight_of(part, top);
    const float denominator = weight * part.sum + __expf(sink - top);
    total = {__fdividef(weight, denominator), top + __logf(denominator)};
  }
  if (writes_lse && problem.lse) {
    *problem.lse.typed_at<float>(sequence.index, row.head, sequence.q_start + row.query) =
        total.lse;
  }
  return total.factor * static_cast<float>(problem.dropout.survivor_scale);
}

/// Where warps that took different keys for the same 16 rows meet.
template <int kWarps, int kChannels>
struct WarpExchange {
  PartialSum sums[kWarps][2][kWarpSize];
  float values[kWarps][kChannels / 2][kWarpSize];

  /// Leaves the total with warp 0. The whole block must call it.
  __device__ __forceinline__ void merge(PartialSum (&parts)[2], Accumulator<kChannels>& output) {
    const unsigned warp = threadIdx.x / kWarpSize;
    const int lane = lane_index();
    sums[warp][0][lane] = parts[0];
    sums[warp][1][lane] = parts[1];
    __syncthreads();

    float weights[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      PartialSum total = empty_sum();
#pragma unroll
      for (int other = 0; other < kWarps; ++other) {
        total.reference = fmaxf(total.reference, sums[other][half][lane].reference);
      }
#pragma unroll
      for (int other = 0; other < kWarps; ++other) {
        const PartialSum part = sums[other][half][lane];
        total.sum += weight_of(part, total.reference) * part.sum;
      }
      weights[half] = weight_of(parts[half], total.reference);
      parts[half] = total;
    }
    output.for_each([&](float& value, int half, int) { value = weighted(weights[half], value); });
    if (warp != 0) {
#pragma unroll
      for (int i = 0; i < kChannels / 2; ++i) {
        values[warp][i][lane] = output.values[i];
      }
    }
    __syncthreads();

    if (warp != 0) return;
#pragma unroll 1
    for (int other = 1; other < kWarps; ++other) {
#pragma unroll
      for (int i = 0; i < kChannels / 2; ++i) {
        output.values[i] += values[other][i][lane];
      }
    }
  }
};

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
    const float factor = finish_row(problem, sequence, row, parts[half], real && member == 0);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const float* pair = &output.values[4 * chunk + 2 * half];
      reinterpret_cast<std::uint32_t*>(&staging.chunk(staged, chunk))[member] =
          factor == 0 ? 0 : ptx::pack<T>(factor * pair[0], factor * pair[1]);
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
