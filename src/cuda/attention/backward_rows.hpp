// The passes over query rows that come before and after a tensor-core backward kernel.
#pragma once

#include "core/attention_backward_problem.hpp"
#include "cuda/attention/row_sums.cuh"
#include "cuda/element.cuh"

namespace kops::cuda {

struct alignas(8) RowStatistics {
  /// lse / ln 2, so that P = exp2(score * log2(e) - lse_log2); +inf for a row whose lse is -inf.
  float lse_log2;
  /// dout . out - dlse
  float delta;
};

__device__ __forceinline__ RowStatistics statistics_of(float lse, float delta) {
  constexpr float kLargestLse = 0x1p127F;
  if (lse == -kInfinity<float>) return {kInfinity<float>, 0};
  // A row biased by the lowest float must not overflow to an lse of -inf.
  return {lse < -kLargestLse ? -kLargestLse : lse * ptx::kLog2E, delta};
}

/// This lane's part of out . dout, where `kLanes` lanes share a row and each loads `kBatch` vectors
/// at once.
template <int kLanes, int kBatch, class T>
__device__ __forceinline__ float partial_delta(const T* out, const T* dout, int channels,
                                               int lane) {
  constexpr int kStride = kLanes * Vector<T>::kSize;
  float delta = 0;
#pragma unroll 1
  for (int first = lane * Vector<T>::kSize; first < channels; first += kBatch * kStride) {
    Vector<T> left[kBatch], right[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int channel = first + i * kStride;
      left[i] = Vector<T>::load(out + (channel < channels ? channel : first));
      right[i] = Vector<T>::load(dout + (channel < channels ? channel : first));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      float sum = delta;
#pragma unroll
      for (int j = 0; j < Vector<T>::kSize; ++j) {
        sum += static_cast<float>(left[i].values[j]) * static_cast<float>(right[i].values[j]);
      }
      if (first + i * kStride < channels) delta = sum;
    }
  }
  return delta;
}

/// From here on, the rounding of an f32 lse is worth a factor of two in the weights.
constexpr float kHugeLseLog2 = 0x1p22F;

__device__ __forceinline__ bool is_huge(float lse_log2) {
  return fabsf(lse_log2) > kHugeLseLog2 && lse_log2 != kInfinity<float>;
}

/// A weight's exponent, where the row's lse may be huge. What is zero but for rounding becomes
/// zero, so that the row's top weight neither overflows nor vanishes.
__device__ __forceinline__ float settle_exponent(float exponent, float lse_log2) {
  const float rounding = fabsf(lse_log2) > kHugeLseLog2 ? fabsf(lse_log2) / kHugeLseLog2 : 0;
  return exponent > -rounding ? 0 : exponent;
}

/// With capped_exponent(), this does once a row what settle_exponent() does for each score: it
/// lowers a huge lse by its rounding. One that overflowed becomes finite, or a masked score would
/// give NaN.
__device__ __forceinline__ void settle(float& lse_log2) {
  if (!is_huge(lse_log2)) return;
  lse_log2 = fmaxf(lse_log2 - fabsf(lse_log2) / kHugeLseLog2, std::numeric_limits<float>::lowest());
}

/// So that no weight exceeds 1.
__device__ __forceinline__ float capped_exponent(float exponent) {
  asm("min.NaN.f32 %0, %0, 0f00000000;" : "+f"(exponent));
  return exponent;
}

/// Unless `real`, it writes zeros and reads nothing.
__device__ __forceinline__ void start_copying(RowStatistics& shared, const RowStatistics* global,
                                              bool real) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;"
               :
               : "r"(ptx::shared_address(&shared)), "l"(global), "r"(real ? 8 : 0)
               : "memory");
}

/// What a backward kernel keeps in its workspace for each query row, at dq.index(sequence, head,
/// row). Only the rows inside sequences are ever set.
struct BackwardRows {
  RowSums dq;
  RowStatistics* statistics = nullptr;

  BackwardRows() = default;
  /// `workspace` may be null, to learn bytes().
  BackwardRows(const AttentionProblem& problem, std::byte* workspace)
      : dq(workspace, {problem.queries, problem.batch, problem.heads}, problem.head_size),
        statistics(workspace == nullptr
                       ? nullptr
                       : reinterpret_cast<RowStatistics*>(workspace + dq.bytes())) {}

  /// A multiple of kWorkspaceAlignment.
  [[nodiscard]] std::size_t bytes() const {
    return round_up(dq.bytes() + dq.index.count * sizeof(RowStatistics), kWorkspaceAlignment);
  }
};

/// What every tensor-core backward kernel needs of a problem, these passes and backward_extras.hpp
/// included: f16 or bf16, head sizes of 8, 16, ... 256, nothing empty, and 16-byte rows.
const char* reject_for_tensor_cores(const AttentionBackwardProblem& problem);

/// Fills the statistics and zeroes the dq sums.
void prepare_backward_rows(const AttentionBackwardProblem& problem, const BackwardRows& rows,
                           const Device& device);

/// dq = scale * its sums.
inline void finish_backward_rows(const AttentionBackwardProblem& problem, const BackwardRows& rows,
                                 const Device& device) {
  const AttentionProblem& forward = problem.forward;
  round_row_sums({rows.dq, 1, static_cast<float>(forward.scale), problem.dq, forward.head_size},
                 forward.queries, forward.batch, device);
}

}  // namespace kops::cuda
