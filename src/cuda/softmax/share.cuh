// A thread's share of a tile: where its packs lie, and how they reach shared memory and leave it.
//
// A thread alone reads what it copies, so threads meet only to reduce, and in place is safe.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "cuda/prefetch.hpp"
#include "cuda/ptx/cache.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/softmax/plan.cuh"

namespace kops::cuda::softmax {

__device__ __forceinline__ std::byte* shared_memory() {
  extern __shared__ uint4 shared_vectors[];
  return reinterpret_cast<std::byte*>(shared_vectors);
}

/// T is the result's type. A *slot* numbers the packs of a block in shared memory.
template <class T, bool kStrips>
class Share {
 public:
  static constexpr int kWidth = Vector<T>::kSize;
  /// The rows that a pack touches.
  static constexpr int kRows = kStrips ? kWidth : 1;

  /// A tile past the last one gives an empty share, whose thread still joins the reductions.
  __device__ __forceinline__ Share(const Plan& plan, int result, int tile, int piece)
      : plan_(plan), tile_(tile) {
    const std::int64_t length = tile < plan.tiles ? plan.length : 0;
    if constexpr (kStrips) {
      cut_strip(length, piece);
    } else {
      cut_row(length, piece, plan.operands[result].data + plan.offsets.of(tile, result));
    }
  }

  __device__ __forceinline__ void prefetch(int index) const {
    const std::byte* first = address(index);
#pragma unroll 1
    for (int n = whole_.begin; n < whole_.end; ++n) {
      ptx::prefetch_to_l2(first + n * plan_.operands[index].pack_step);
    }
  }

  /// Starts bringing an operand's packs into shared memory. Elements outside the tile become
  /// `filler`.
  template <class Element>
  __device__ __forceinline__ void fetch(int index, Element filler) const {
    using Packed = Pack<Element, kWidth>;
    const Operand& operand = plan_.operands[index];
    const std::byte* first = address(index);
    const Range whole = vectors<Element>(operand, first);

    const std::byte* source = first + whole.begin * operand.pack_step;
    unsigned target = ptx::shared_address(held_address<Element>(index, slot(whole.begin)));
    const unsigned end = target + (whole.end - whole.begin) * plan_.threads * Packed::kBytes;
#pragma unroll 1
    for (; target < end; target += plan_.threads * Packed::kBytes, source += operand.pack_step) {
      ptx::copy_async<Packed::kBytes>(target, source);
    }
    // The others last, since these loads are waited for.
#pragma unroll 1
    for (int n = whole.begin > 0 ? 0 : whole.end; n < count_; n = max(n + 1, whole.end)) {
      Packed::gather(first + n * operand.pack_step, operand.element_step, bounds(n), filler)
          .store(held_address<Element>(index, slot(n)));
    }
  }

  template <class Element>
  [[nodiscard]] __device__ __forceinline__ Pack<Element, kWidth> held(int index, int slot) const {
    return Pack<Element, kWidth>::load(held_address<Element>(index, slot));
  }

  /// Calls visit(slot) for each pack.
  template <class Visit>
  __device__ __forceinline__ void for_each(const Visit& visit) const {
#pragma unroll 1
    for (int current = slot(0); current < slot(count_); current += plan_.threads) {
      visit(current);
    }
  }

  /// Stores compute(slot) as each pack of an operand.
  template <class Compute>
  __device__ __forceinline__ void write(int index, const Compute& compute) const {
    const Operand& operand = plan_.operands[index];
    std::byte* target = address(index);
    const Range whole = vectors<T>(operand, target);
#pragma unroll 1
    for (int n = 0; n < count_; ++n, target += operand.pack_step) {
      const Pack<T, kWidth> pack = compute(slot(n));
      if (n >= whole.begin && n < whole.end) {
        pack.store(target);
      } else {
        pack.scatter(target, kStrips ? operand.element_step : sizeof(T), bounds(n));
      }
    }
  }

 private:
  /// Of a thread's packs.
  struct Range {
    int begin, end;
  };

  /// Packs start at aligned addresses of the result, so the first and last may be partial.
  __device__ __forceinline__ void cut_row(std::int64_t length, int piece, const std::byte* row) {
    const auto low_bits = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(row));
    const auto lead = static_cast<int>((low_bits & (plan_.tiling.alignment - 1)) / sizeof(T));
    const std::int64_t start = std::int64_t{piece} * plan_.piece_length - lead;
    const int extent = within_piece(length - start);
    const int skipped = piece == 0 ? lead : 0;
    const auto own = static_cast<int>(threadIdx.x * kWidth);
    const int distance = plan_.pack_distance.value();

    place_ = start + own;
    bounds_ = {own - skipped, 1, extent - skipped};
    count_ = (extent - own + distance - 1) / plan_.pack_distance;
    whole_ = {own < skipped ? 1 : 0, (extent - own + distance - kWidth) / plan_.pack_distance};
  }

  __device__ __forceinline__ void cut_strip(std::int64_t length, int piece) {
    const int across = plan_.tiling.across;
    const auto column = static_cast<int>(threadIdx.x & (across - 1));
    const int limit = plan_.neighbours - tile_ % plan_.strips * across * kWidth;
    const auto own = static_cast<int>(threadIdx.x >> plan_.across_shift);
    const std::int64_t start = std::int64_t{piece} * plan_.piece_length;

    place_ = start + own;
    bounds_ = {plan_.spread == 1 ? column * kWidth : column, plan_.spread, limit};
    count_ = (within_piece(length - start) - own + plan_.pack_distance.value() - 1) /
             plan_.pack_distance;
    whole_ = {0, bounds_.holds(kWidth - 1) ? count_ : 0};
  }

  [[nodiscard]] __device__ __forceinline__ int within_piece(std::int64_t places) const {
    return static_cast<int>(clamp_to<std::int64_t>(places, 0, plan_.piece_length));
  }

  [[nodiscard]] __device__ __forceinline__ PackBounds bounds(int n) const {
    if constexpr (kStrips) return bounds_;
    return {bounds_.first + n * plan_.pack_distance.value(), 1, bounds_.limit};
  }

  /// Of the first pack.
  [[nodiscard]] __device__ __forceinline__ std::byte* address(int index) const {
    const Operand& operand = plan_.operands[index];
    return operand.data + plan_.offsets.of(tile_, index) + place_ * operand.axis_step +
           (kStrips ? bounds_.first * operand.neighbour_step : 0);
  }

  /// The packs that can move as vectors.
  template <class Element>
  [[nodiscard]] __device__ __forceinline__ Range vectors(const Operand& operand,
                                                         const std::byte* first) const {
    const auto bits = reinterpret_cast<std::uintptr_t>(first) | operand.pack_step;
    const bool aligned = bits % Pack<Element, kWidth>::kAlignment == 0;
    return aligned && operand.element_step == sizeof(Element) ? whole_ : Range{0, 0};
  }

  [[nodiscard]] __device__ __forceinline__ int slot(int n) const {
    return n * plan_.threads + static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  }

  template <class Element>
  [[nodiscard]] __device__ __forceinline__ std::byte* held_address(int index, int slot) const {
    return shared_memory() + plan_.operands[index].held_offset +
           slot * Pack<Element, kWidth>::kBytes;
  }

  const Plan& plan_;
  int tile_;
  /// The first pack's place on the axis, and its bounds.
  std::int64_t place_;
  PackBounds bounds_;
  int count_;
  /// The packs that lie wholly within the tile.
  Range whole_;
};

}  // namespace kops::cuda::softmax
