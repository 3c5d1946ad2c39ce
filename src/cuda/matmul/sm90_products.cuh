// The Hopper matmul's inner loops: a consumer warpgroup sums its strips of a tile over all of K.
#pragma once

#include "cuda/matmul/sm90_shared.cuh"
#include "cuda/ptx/barriers.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/ptx/wgmma.cuh"
#include "cuda/ptx/wgmma_typed.cuh"
#include "cuda/tile/tile_descriptor.cuh"

namespace kops::cuda::gemm {

template <class Sum, int kCount>
__device__ __forceinline__ void clear(Sum (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    sums[i] = 0;
  }
}

/// For one consumer and one tile.
template <Tiling kTiling>
class Multiplier {
 public:
  template <class Sum>
  using Strips = Sum[kTiling.strips()][kTiling.strip_sums()];

  /// `count` tiles came before this one.
  __device__ Multiplier(Shared<kTiling>& shared, const Arguments& args, int consumer, int count)
      : shared_(shared),
        args_(args),
        consumer_(consumer),
        first_item_(static_cast<unsigned>(count) * args.steps) {}

  template <InputKind kKind, class Sum>
  __device__ __forceinline__ void multiply(Strips<Sum>& sums) const {
    if (kTiling.alternates && first_item_ > 0) ptx::barrier_wait(kTurn + consumer_, kBothConsumers);
    if constexpr (kKind == InputKind::int8) {
      multiply_int8(sums);
    } else if constexpr (kKind == InputKind::fp8) {
      args_.a.dtype == DType::e4m3 ? multiply_fp8<DType::e4m3>(sums[0])
                                   : multiply_fp8<DType::e5m2>(sums[0]);
    } else {
      args_.a.dtype == DType::f16 ? multiply_halves<__half>(sums)
                                  : multiply_halves<__nv_bfloat16>(sums);
    }
  }

 private:
  using Descriptor = TileDescriptor<Panel>;
  using Sums = ptx::Sums;
  static constexpr int kSums = kTiling.strip_sums();
  /// An instruction sums over 32 bytes.
  static constexpr int kSlices = kBoxRowBytes / 32;
  /// The named barriers at which consumers that alternate wait for their turn.
  static constexpr int kTurn = 1;
  static constexpr int kBothConsumers = 2 * kWarpgroupSize;

  [[nodiscard]] __device__ Descriptor panel_of_a(unsigned item, int strip) const {
    return Descriptor(shared_.stage(item)[kTiling.alternates ? strip : consumer_]);
  }

  [[nodiscard]] __device__ Descriptor panels_of_b(unsigned item, int first_column) const {
    return Descriptor(shared_.stage(item)[(kTiling.rows + first_column) / kPanelSide]);
  }

  /// Runs `product(sums, a, b, slice, keep)` over every step, with one step always in flight.
  template <class Sum, class Product>
  __device__ __forceinline__ void accumulate(Strips<Sum>& sums, const Product& product) const {
    const int blocks = args_.schedule.cluster;
    // A path around the loop would make ptxas serialise its products.
    __builtin_assume(args_.steps > 0);
#pragma unroll 1
    for (int step = 0; step < args_.steps; ++step) {
      const unsigned item = first_item_ + step;
      shared_.ring.wait_until_full(item);
      ptx::wgmma_fence();
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
        for (int strip = 0; strip < kTiling.strips(); ++strip) {
          product(sums[strip], panel_of_a(item, strip), panels_of_b(item, 0), slice,
                  step > 0 || slice > 0);
        }
      }
      ptx::wgmma_commit();
      ptx::wgmma_wait<1>();
      shared_.ring.release_in_cluster(item - 1, step > 0 ? blocks : 0);
    }
    if (kTiling.alternates) ptx::barrier_arrive(kTurn + 1 - consumer_, kBothConsumers);
    ptx::wgmma_wait<0>();
#pragma unroll
    for (int strip = 0; strip < kTiling.strips(); ++strip) {
      ptx::pin(sums[strip]);
    }
    shared_.ring.release_in_cluster(first_item_ + args_.steps - 1, blocks);
  }

  template <class T, Sums kA, Sums kB>
  __device__ __forceinline__ void multiply_in_order(Strips<float>& sums) const {
    accumulate<float>(sums, [](auto& strip, Descriptor a, Descriptor b, int slice, bool keep) {
      ptx::Wgmma<T, kTiling.columns>::template from_shared<kA, kB>(strip, a.along(kA, slice),
                                                                   b.along(kB, slice), keep);
    });
  }

  template <class T>
  __device__ __forceinline__ void multiply_halves(Strips<float>& sums) const {
    if (args_.a.along_depth) {
      args_.b.along_depth ? multiply_in_order<T, Sums::columns, Sums::columns>(sums)
                          : multiply_in_order<T, Sums::columns, Sums::rows>(sums);
    } else {
      args_.b.along_depth ? multiply_in_order<T, Sums::rows, Sums::columns>(sums)
                          : multiply_in_order<T, Sums::rows, Sums::rows>(sums);
    }
  }

  __device__ __forceinline__ void multiply_int8(Strips<int>& sums) const {
    using Wgmma = ptx::TypedWgmma<DType::i8, DType::i8, kTiling.columns>;
    // Left undefined, they would hold their registers while the previous tile is turned to floats.
#pragma unroll
    for (int strip = 0; strip < kTiling.strips(); ++strip) {
      clear(sums[strip]);
      ptx::pin(sums[strip]);
    }
    accumulate<int>(sums, [](auto& strip, Descriptor a, Descriptor b, int slice, bool keep) {
      Wgmma::from_shared(strip, a.columns(slice), b.columns(slice), keep);
    });
  }

  template <DType kA>
  __device__ __forceinline__ void multiply_fp8(float (&sums)[kSums]) const {
    args_.b.dtype == DType::e4m3 ? multiply_and_promote<kA, DType::e4m3>(sums)
                                 : multiply_and_promote<kA, DType::e5m2>(sums);
  }

  /// The tensor cores keep too few bits of an fp8 sum, so each step's 128 terms are added to the
  /// total here, while the other consumer multiplies.
  template <DType kA, DType kB>
  __device__ __forceinline__ void multiply_and_promote(float (&sums)[kSums]) const {
    // The widest tile has registers for only half of a second set of sums.
    constexpr int kPartColumns = std::min(kTiling.columns, 128);
    constexpr int kParts = kTiling.columns / kPartColumns;
    constexpr int kPartSums = kSums / kParts;
    clear(sums);
    float partial[kPartSums];
#pragma unroll 1
    for (int step = 0; step < args_.steps; ++step) {
      const unsigned item = first_item_ + step;
      const Descriptor a = panel_of_a(item, 0);
      shared_.ring.wait_until_full(item);
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const Descriptor b = panels_of_b(item, part * kPartColumns);
        ptx::wgmma_fence();
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          ptx::TypedWgmma<kA, kB, kPartColumns>::from_shared(partial, a.columns(slice),
                                                             b.columns(slice), slice > 0);
        }
        ptx::wgmma_commit();
        ptx::wgmma_wait<0>();
        ptx::pin(partial);
        if (part == kParts - 1) shared_.ring.release_in_cluster(item, args_.schedule.cluster);
#pragma unroll
        for (int i = 0; i < kPartSums; ++i) {
          sums[part * kPartSums + i] += partial[i];
        }
        ptx::pin(sums);
      }
    }
  }

  Shared<kTiling>& shared_;
  const Arguments& args_;
  int consumer_;
  unsigned first_item_;
};

}  // namespace kops::cuda::gemm
