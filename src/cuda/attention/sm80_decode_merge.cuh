// Merges the parts of a decoded row: those of a block's warps, and in a second kernel its pieces.
#pragma once

#include "cuda/attention/sm80_decode_plan.cuh"
#include "cuda/ptx/early_start.cuh"
#include "cuda/ptx/math.cuh"

namespace kops::cuda::decode {

/// One row over several parts of its keys, in a warp whose lanes hold four channels each.
struct MergedRow {
  PartialSum total{-kInfinity<float>, 0};
  float4 values{};

  /// Adds up to kParts parts, whose sums and this lane's values lie `stride` rows apart.
  template <int kParts>
  __device__ __forceinline__ void add(const PartialSum* sums, const float* part_values, int count,
                                      int stride, int row_floats) {
    const PartialSum own = lane_index() < min(count, kParts) ? sums[lane_index() * stride]
                                                             : PartialSum{-kInfinity<float>, 0};
    float4 loaded[kParts];
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      loaded[i] = i < count
                      ? *reinterpret_cast<const float4*>(part_values + i * stride * row_floats)
                      : float4{};
    }

    const float top = fmaxf(total.reference,
                            __shfl_sync(kAllLanes, reduce_lanes(own.reference, Max{}, kParts), 0));
    const float kept = weight_under(top, total);
    const float weight = weight_under(top, own);
    total = {top, kept * total.sum +
                      __shfl_sync(kAllLanes, reduce_lanes(weight * own.sum, Sum{}, kParts), 0)};
    values = {kept * values.x, kept * values.y, kept * values.z, kept * values.w};
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      const float factor = __shfl_sync(kAllLanes, weight, i);
      values = {fmaf(factor, loaded[i].x, values.x), fmaf(factor, loaded[i].y, values.y),
                fmaf(factor, loaded[i].z, values.z), fmaf(factor, loaded[i].w, values.w)};
    }
  }

  /// For a row that covers all its keys.
  template <class T>
  __device__ __forceinline__ void store(const Arguments& args, int sequence, const Row& row,
                                        int channel) const {
    const Strided<1>& sinks = args.sinks;
    const auto [factor, lse] =
        total_of(total, sinks ? load_float(sinks.at(row.head), sinks.dtype) : -kInfinity<float>);
    const uint2 rounded{ptx::pack<T>(factor * values.x, factor * values.y),
                        ptx::pack<T>(factor * values.z, factor * values.w)};
    // A row that sees nothing may have picked up NaN from hidden keys.
    *reinterpret_cast<uint2*>(args.out.at(sequence, row.query, row.head) + channel) =
        factor == 0 ? uint2{} : rounded;
    if (channel == 0 && args.lse.data != nullptr) *args.lse.at(sequence, row.query, row.head) = lse;
  }
};

constexpr int kWarpChannels = 4 * kWarpSize;

/// A block takes one key head of one sequence, and a warp one row.
template <class T>
__global__ void __launch_bounds__(kWarpRows* kWarpSize)
    merge_pieces(const __grid_constant__ Arguments args) {
  constexpr int kAtOnce = 16;
  const auto kv_head = static_cast<int>(blockIdx.x);
  const auto own = static_cast<int>(blockIdx.y);
  const auto row = static_cast<int>(threadIdx.x / kWarpSize);
  // The first kernel lets this one start only when all earlier work is done, so the lengths are
  // final.
  const Interval pieces =
      args.cutting.find([&](int sequence, int /*last*/) { return sequence == own; }).pieces;
  ptx::follow_previous_kernel();
  if (pieces.size() == 1) return;

  const int stride = static_cast<int>(gridDim.x) * args.rows;
#pragma unroll 1
  for (int first = 0; first < args.value_size; first += kWarpChannels) {
    const int channel = first + 4 * lane_index();
    const bool real = channel < args.value_size;
    MergedRow merged;
#pragma unroll 1
    for (int piece = pieces.begin; piece < pieces.end; piece += kAtOnce) {
      const int slot = piece * stride + kv_head * args.rows + row;
      merged.add<kAtOnce>(args.piece_sums + slot,
                          args.piece_values + slot * args.value_size + (real ? channel : 0),
                          pieces.end - piece, stride, args.value_size);
    }
    if (real) merged.store<T>(args, own, args.row(kv_head, row), channel);
  }
}

}  // namespace kops::cuda::decode
