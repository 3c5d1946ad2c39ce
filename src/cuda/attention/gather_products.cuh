// The two products of a block-sparse step, on either kind of tensor core. A product may run on
// until finish(). Scores at slots that the warp lacks are garbage, and its weights there are zero.
#pragma once

#include <cuda/ptx>

#include "cuda/attention/gather_tile.cuh"
#include "cuda/tile/warp_products.cuh"
#include "cuda/tile/warpgroup_products.cuh"

namespace kops::cuda::gather {

template <Engine kEngine>
struct Products;

template <>
struct Products<Engine::wgmma> {
  /// Whether a warp may sit out a step in which it has no block.
  static constexpr bool kWarpsAlone = false;

  /// Between a thread's copies arriving and the barrier that shares them.
  __device__ __forceinline__ static void publish_copies() {
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
  }

  /// scores = own @ gathered'
  template <class Own, class Gathered>
  __device__ __forceinline__ static void start_scores(Scores& scores, Own& own, int /*warp*/,
                                                      Gathered& gathered, Visit /*visit*/) {
    start_product_transposed(scores, own, 0, gathered);
  }

  /// sums += weights @ gathered
  template <class T, int kColumns>
  __device__ __forceinline__ static void start_sums(Accumulator<kColumns>& sums,
                                                    Fragments<T, kTileRows>& weights,
                                                    SharedTile<T, kTileRows, kColumns>& gathered,
                                                    Visit /*visit*/) {
    start_product(sums, weights, gathered, true);
  }

  template <int kColumns>
  __device__ __forceinline__ static void finish(Accumulator<kColumns>& result) {
    finish_product<0>(result);
  }
};

/// A warp skips the slots that it lacks.
template <>
struct Products<Engine::mma> {
  static constexpr bool kWarpsAlone = true;

  __device__ __forceinline__ static void publish_copies() {}

  template <class T, int kDepth>
  __device__ __forceinline__ static void start_scores(Scores& scores,
                                                      SharedTile<T, kTileRows, kDepth>& own,
                                                      int warp,
                                                      SharedTile<T, kTileRows, kDepth>& gathered,
                                                      Visit visit) {
    std::uint32_t left[kDepth / 16][1][4];
#pragma unroll
    for (int depth = 0; depth < kDepth / 16; ++depth) {
      load_left(left[depth][0], own, warp * kStripRows, depth);
    }
#pragma unroll
    for (int slot = 0; slot < Step::kSlots; ++slot) {
      Accumulator<kStripRows> strip[1] = {};
      if (visit.has(slot)) {
#pragma unroll
        for (int depth = 0; depth < kDepth / 16; ++depth) {
          multiply_step_transposed(strip, left[depth], gathered, slot * kStripRows, depth);
        }
      }
#pragma unroll
      for (int i = 0; i < kStripRows / 2; ++i) {
        scores.values[slot * kStripRows / 2 + i] = strip[0].values[i];
      }
    }
  }

  template <class T, int kColumns>
  __device__ __forceinline__ static void start_sums(Accumulator<kColumns>& sums,
                                                    Fragments<T, kTileRows>& weights,
                                                    SharedTile<T, kTileRows, kColumns>& gathered,
                                                    Visit visit) {
#pragma unroll
    for (int slot = 0; slot < Step::kSlots; ++slot) {
      if (!visit.has(slot)) continue;
      multiply_step(reinterpret_cast<Accumulator<kColumns>(&)[1]>(sums),
                    reinterpret_cast<const std::uint32_t (&)[1][4]>(weights.pairs[slot]), gathered,
                    slot * kStripRows);
    }
  }

  template <int kColumns>
  __device__ __forceinline__ static void finish(Accumulator<kColumns>& /*result*/) {}
};

template <class T>
__device__ __forceinline__ void clear_slot(Fragments<T, kTileRows>& weights, int slot) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    weights.pairs[slot][i] = 0;
  }
}

}  // namespace kops::cuda::gather
