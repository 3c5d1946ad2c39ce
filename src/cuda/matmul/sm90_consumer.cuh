// A consumer warpgroup of the Hopper matmul: it multiplies its strips of a tile, applies the terms
// and stores the results.
#pragma once

#include "cuda/matmul/sm90_products.cuh"
#include "cuda/matmul/sm90_schedule.cuh"
#include "cuda/matmul/sm90_terms.cuh"
#include "cuda/matmul/sm90_writer.cuh"
#include "cuda/ptx/tma.cuh"

namespace kops::cuda::gemm {

template <InputKind kKind, Tiling kTiling>
class Consumer {
 public:
  /// `warp` counts from the first consumer's.
  __device__ Consumer(Shared<kTiling>& shared, const Arguments& args, int warp)
      : shared_(shared), args_(args), warp_(warp) {}

  __device__ __forceinline__ void run() const {
    for_each_tile<kTiling>(args_.schedule, [&](const Tile& tile, int count) {
      if (kTiling.alternates && count % 2 != warp_ / kWarpgroupWarps) return;
      Sum sums[kStrips][kSums];
      Multiplier<kTiling>(shared_, args_, warp_ / kWarpgroupWarps, count)
          .template multiply<kKind>(sums);
      // One copy of the long epilogue serves both strips.
#pragma unroll 1
      for (int strip = 0; strip < kStrips; ++strip) {
        finish_strip(sums[0], tile, count, strip);
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
          sums[0][i] = sums[kStrips - 1][i];
        }
      }
    });
    ptx::wait_for_box_stores<0>();
  }

 private:
  using Sum = std::conditional_t<kKind == InputKind::int8, int, float>;
  static constexpr int kStrips = kTiling.strips();
  static constexpr int kSums = kTiling.strip_sums();

  __device__ __forceinline__ void finish_strip(const Sum (&sums)[kSums], const Tile& tile,
                                               int count, int strip) const {
    const int first_row = (strip * kWarpgroupWarps + warp_ % kTiling.tile_warps()) * kWarpRows;
    const auto writer = [&] {
      return Writer<kTiling.columns>(shared_.staging[warp_], args_, tile, first_row);
    };
    if constexpr (kKind == InputKind::int8) {
      if (args_.out.first.dtype == DType::i32) return writer().write_words(sums);
    }
    float values[kSums];
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      values[i] = static_cast<float>(sums[i]);
    }
    if (args_.terms.any) {
      const TermApplier<kTiling> terms(args_, tile, first_row);
      shared_.vectors_ring.wait_until_full(count);
      terms.apply_vectors(values, shared_.vectors);
      __syncwarp();
      if (strip == kStrips - 1) shared_.vectors_ring.release(count);
      terms.apply_rest(values);
    }
    writer().write(values);
  }

  Shared<kTiling>& shared_;
  const Arguments& args_;
  int warp_;
};

}  // namespace kops::cuda::gemm
