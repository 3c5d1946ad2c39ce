// What the warps of a DSD block hand each other in shared memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cuda/element.cuh"
#include "cuda/sparse/dsd_plan.hpp"
#include "cuda/sparse/dsd_ring.cuh"

namespace kops::cuda::dsd {

constexpr int kConsumerWarps = 8;
constexpr int kLoaderWarps = 4;
constexpr int kLoaderThreads = kLoaderWarps * kWarpSize;
constexpr int kLineBytes = 128;

/// How much of the sum a stage holds: a whole step at 16 bits, and half of one at 32.
template <class T>
constexpr int kDepth = kLineBytes / sizeof(T);
template <class T>
constexpr int kStageSlots = kDepth<T> / kStripRows;

/// Which way an operand's contiguous lines run. They run the same way in shared memory.
enum class Runs : std::uint8_t { along_sum, across_sum };

__device__ __forceinline__ Runs sparse_runs(const Arguments& args) {
  return args.sparse.column_major ? Runs::across_sum : Runs::along_sum;
}

__device__ __forceinline__ Runs dense_runs(const Arguments& args) {
  return args.dense.column_major ? Runs::along_sum : Runs::across_sum;
}

/// Calls `function` with `runs` as a std::integral_constant.
template <class Function>
__device__ __forceinline__ void with_constant(Runs runs, const Function& function) {
  if (runs == Runs::along_sum) {
    function(std::integral_constant<Runs, Runs::along_sum>{});
  } else {
    function(std::integral_constant<Runs, Runs::across_sum>{});
  }
}

/// An element of an operand: `x` is its row or column of the result, and `k` its place in the sum.
struct Place {
  unsigned x, k;
};

/// `kExtent` by kDepth elements, as squares of 128-byte lines that are swizzled like a SharedTile.
template <class T, int kExtent>
struct alignas(1024) Operand {
  static constexpr unsigned kSide = kDepth<T>;

  T lines[kExtent][kSide];

  /// The element at own + step. `step` is a constant that moves by whole chunks and by multiples of
  /// 8 lines, and within a square it shares no bit with `own`. The compiler cannot tell that such
  /// steps keep the swizzle, and would work each address out afresh.
  template <Runs kRuns>
  [[nodiscard]] __device__ const void* find(Place own, Place step) const {
    const auto line = [](Place place) {
      return kRuns == Runs::along_sum ? place.x : place.x / kSide * kSide + place.k;
    };
    const auto byte_in_line = [](Place place) -> unsigned {
      return (kRuns == Runs::along_sum ? place.k : place.x % kSide) * sizeof(T);
    };
    const unsigned swizzled = byte_in_line(own) ^ (line(own) % 8 * kVectorBytes);
    const unsigned offset = (line(own) * kLineBytes + swizzled) ^ byte_in_line(step);
    return reinterpret_cast<const std::byte*>(lines) + offset + line(step) * kLineBytes;
  }
};

template <class T, int kColumns>
struct Stage {
  Operand<T, kTileRows> sparse;
  Operand<T, kColumns> dense;
};

/// One step of one tile, with all that the plan says about it looked up.
struct Task {
  enum class Kind : std::uint8_t { inner, ends_tile, stop };

  Step step;
  /// Of the head's blocks, the one that holds each member's piece, where `mask` says there is one.
  std::int32_t blocks[Step::kSlots][kMembers];
  /// At the head's first block, and at the tile's first column.
  const std::byte* sparse;
  const std::byte* dense;
  std::uint32_t mask;
  /// Those of the tile's columns that exist.
  int columns;
  Kind kind;

  // Only in a task that ends its tile.
  std::byte* out;
  std::int32_t members[kMembers];
};

/// The bits of a step's mask for one slot of `count` members.
__device__ constexpr std::uint32_t bits_of(unsigned slot, unsigned first_member, unsigned count) {
  return 0x11111111U >> (Step::kSlots * (kMembers - count)) << (Step::kSlots * first_member + slot);
}

/// Where a warp turns a strip of its sums into vectors. The padding spreads rows over the banks.
struct alignas(kVectorBytes) Staging {
  std::byte bytes[kStripRows * (kLineBytes + kVectorBytes)];
};

/// The stages follow it.
struct alignas(1024) SharedHeader {
  static constexpr int kMaxStages = 8;
  /// Enough to hide the scheduler's lookups. More would have it claim tiles too early.
  static constexpr int kTasksAhead = 3;
  static constexpr int kMaxTasks = kMaxStages + kTasksAhead;

  Staging staging[kConsumerWarps];
  Task tasks[kMaxTasks];
  SlotBarriers task_barriers[kMaxTasks];
  SlotBarriers stage_barriers[kMaxStages];

  __device__ RingCursor<Task> task_ring(int stages) {
    return {tasks, task_barriers, stages + kTasksAhead};
  }

  template <class Stage>
  __device__ RingCursor<Stage> stage_ring(int stages) {
    return {reinterpret_cast<Stage*>(this + 1), stage_barriers, stages};
  }
};

}  // namespace kops::cuda::dsd
