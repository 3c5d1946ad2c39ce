// Reductions whose result reaches every thread that takes part, in a fixed order.
#pragma once

#include "cuda/launch.cuh"

namespace kops::cuda {

struct Sum {
  template <class T>
  __device__ T operator()(T left, T right) const {
    return left + right;
  }
};

/// Passes over NaN.
struct Max {
  template <class T>
  __device__ T operator()(T left, T right) const {
    return fmax(left, right);
  }
};

/// Over aligned groups of `lanes` lanes, a power of two. The whole warp must call it.
template <class T, class Combine>
__device__ T reduce_lanes(T value, Combine combine, int lanes = kWarpSize) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    if (distance < lanes) value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// The sum over this lane and the lower ones. The whole warp must call it.
__device__ __forceinline__ int running_sum(int value) {
#pragma unroll
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, value, distance);
    value += threadIdx.x % kWarpSize >= distance ? earlier : 0;
  }
  return value;
}

/// Over the threads that share threadIdx.y. More than a warp of them must be the whole block.
template <class T, class Combine>
__device__ T reduce_row(T value, Combine combine) {
  value = reduce_lanes(value, combine, static_cast<int>(blockDim.x));
  if (blockDim.x <= kWarpSize) return value;

  __shared__ T of_warp[kWarpSize];
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
    value = combine(value, of_warp[warp]);
  }
  return value;
}

}  // namespace kops::cuda
