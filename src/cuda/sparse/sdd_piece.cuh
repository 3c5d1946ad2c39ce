// Which piece of an SDD a thread block computes. Long groups are cut into many, and no list of
// pieces is needed: a block finds its own by searching the groups.
#pragma once

#include "cuda/sparse/sdd_plan.hpp"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda::sdd {

struct Piece {
  unsigned batch, head;
  const Group* group;
  /// Into the plan's steps. A block with nothing to do has a count of zero or less.
  int first_step, step_count;
};

/// The first thread block of a group. Counting one more for each group covers the rounding of its
/// last piece without a sum over the groups, at the price of one idle block at most.
__device__ __forceinline__ int first_block(const Arguments& args, int group) {
  return (args.grouping.groups[group].first_step >> args.piece_shift) + group;
}

/// Every thread probes a group, since each round waits for memory.
__device__ __forceinline__ int find_group(const Arguments& args, int block) {
  int low = 0;
  for (int size = args.groups; size > 1;) {
    const int stride = ceil_div(size, kPanelThreads);
    const int probe = static_cast<int>(threadIdx.x) * stride;
    const bool begun = probe < size && first_block(args, low + probe) <= block;
    const int passed = (__syncthreads_count(begun) - 1) * stride;
    low += passed;
    size = min(stride, size - passed);
  }
  return low;
}

/// By a whole block.
__device__ __forceinline__ Piece find_piece(const Arguments& args) {
  const unsigned walk = blockIdx.x / args.walk_blocks;
  const auto block = static_cast<int>(blockIdx.x % args.walk_blocks);
  const int index = find_group(args, block);
  const Group& group = args.grouping.groups[index];

  const int skipped = (block - first_block(args, index)) << args.piece_shift;
  return {.batch = walk / args.repeating_heads,
          .head = walk % args.repeating_heads + static_cast<unsigned>(index) / args.grouping.count,
          .group = &group,
          .first_step = group.first_step + skipped,
          .step_count = min(1 << args.piece_shift, group.step_count - skipped)};
}

/// A piece's part of the plan, in shared memory. Places past its end are empty.
struct PieceLists {
  int strips[kMaxPieceSteps * Step::kSlots];
  std::uint32_t masks[kMaxPieceSteps];
  int members[Group::kMaxMembers];

  /// By the whole block, before a barrier.
  __device__ __forceinline__ void fill(const StripGroups& grouping, const Piece& piece) {
    static_assert(kMaxPieceSteps * Step::kSlots <= kPanelThreads);
    const auto thread = static_cast<int>(threadIdx.x);
    const int step = thread / Step::kSlots;
    if (step >= kMaxPieceSteps) return;
    const bool real = step < piece.step_count;
    const int slot = thread % Step::kSlots;
    const int strip = real ? grouping.steps[piece.first_step + step].strips[slot] : kNoStrip;
    const std::uint32_t mask = real ? grouping.masks[piece.first_step + step] : 0;
    const int member = piece.group->members[thread % Group::kMaxMembers];
    strips[thread] = strip;
    if (slot == 0) masks[step] = mask;
    if (thread < Group::kMaxMembers) members[thread] = member;
  }
};

/// Which of a step's slots a member has, one bit each.
__device__ __forceinline__ unsigned slots_of(std::uint32_t mask, int member) {
  return mask >> (Step::kSlots * member) & ((1U << Step::kSlots) - 1);
}

}  // namespace kops::cuda::sdd
