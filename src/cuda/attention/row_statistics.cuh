// How kernels work out a query row's RowStatistics.
#pragma once

#include "cuda/attention/backward_rows.hpp"
#include "cuda/element.cuh"
#include "cuda/ptx/math.cuh"

namespace kops::cuda {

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

}  // namespace kops::cuda
