// A warp's scores in one step of a block-sparse pass: 16 rows against four strips.
#pragma once

#include "cuda/attention/gather_plan.hpp"
#include "cuda/element.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda::gather {

using Scores = Accumulator<kTileRows>;

/// One warp's view of a step.
struct Visit {
  static constexpr unsigned kAllSlots = (1U << Step::kSlots) - 1;

  int step;
  /// Those at which the warp has blocks.
  unsigned slots;
  /// Whether the window or the sequence's length hides any of its scores.
  bool masked;

  [[nodiscard]] __device__ bool has(int slot) const { return (slots >> slot & 1) != 0; }

  /// Calls kept(slot) or lacking(slot) for each slot, unrolled. The usual step takes no branches.
  template <class Kept, class Lacking>
  __device__ __forceinline__ void for_each_slot(const Kept& kept, const Lacking& lacking) const {
    if (slots == kAllSlots) {
#pragma unroll
      for (int slot = 0; slot < Step::kSlots; ++slot) {
        kept(slot);
      }
      return;
    }
#pragma unroll
    for (int slot = 0; slot < Step::kSlots; ++slot) {
      if (has(slot)) {
        kept(slot);
      } else {
        lacking(slot);
      }
    }
  }

  __device__ __forceinline__ void hide_lacking(Scores& scores) const {
    if (slots == kAllSlots) return;
    scores.for_each([&](float& value, int, int column) {
      if (!has(column / kStripRows)) value = -kInfinity<float>;
    });
  }
};

/// Where the scores lie, for ScoreTerms. Rows count within the sequence.
template <bool kOwnsKeys>
struct StepTile {
  int first_row, own_length;
  Step step;
  Visit visit;

  /// Calls function(value, i, j), at the warp's slots only.
  template <class Function>
  __device__ __forceinline__ void for_each(Scores& scores, const Function& function) const {
    const int row = ptx::anchored(first_row) + row_in_warp(0);
#pragma unroll
    for (int slot = 0; slot < Step::kSlots; ++slot) {
      if (!visit.has(slot)) continue;
      scores.for_each([&](float& value, int half, int column) {
        if (column / kStripRows != slot) return;
        const int gathered = step.strips[slot] * kStripRows + lane_column() + column % kStripRows;
        function(value, kOwnsKeys ? gathered : row + 8 * half,
                 kOwnsKeys ? row + 8 * half : gathered);
      });
    }
  }

  /// Calls function(value, element) if the term's strides spare it an address for each score, as
  /// those of a key-padding mask do.
  template <class Element, class Function>
  __device__ __forceinline__ bool visit_quickly(const Element* origin, const Strided<4>& term,
                                                Scores& scores, const Function& function) const {
    const std::int64_t own_stride = term.stride[kOwnsKeys ? 3 : 2];
    const std::int64_t gathered_stride = term.stride[kOwnsKeys ? 2 : 3];
    const auto row = [&](int half) {
      return origin +
             min(ptx::anchored(first_row) + row_in_warp(half), own_length - 1) * own_stride;
    };
    const auto visit_rows = [&](const Element* upper, const Element* lower, int stride) {
      scores.for_each([&](float& value, int half, int column) {
        const int strip = max(step.strips[column / kStripRows], 0);
        const Element* start =
            (half == 0 ? upper : lower) + stride * (strip * kStripRows + lane_column());
        function(value, __ldg(start + stride * (column % kStripRows)));
      });
    };
    if constexpr (kOwnsKeys) {
      if (gathered_stride != 0) return false;
      visit_rows(row(0), row(1), 0);
    } else {
      if (gathered_stride != 1 || visit.masked) return false;
      if (own_stride == 0) {
        visit_rows(origin, origin, 1);
      } else {
        visit_rows(row(0), row(1), 1);
      }
    }
    return true;
  }
};

}  // namespace kops::cuda::gather
