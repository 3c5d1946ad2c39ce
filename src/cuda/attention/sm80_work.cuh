// Which rows and keys a block of the mma.sync forward kernel takes. Every warp works it out alone.
#pragma once

#include "cuda/attention/sm80_plan.hpp"
#include "cuda/attention/tile_finder.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda::sm80 {

/// One sequence. Its rows are counted for one key head.
struct Sequence {
  int index, q_start, q_length, k_start, k_length, rows, position;

  Sequence() = default;
  __device__ Sequence(const Arguments& args, int sequence) : index(sequence) {
    const RowRange queries = args.problem.queries[sequence];
    const RowRange keys = args.problem.keys[sequence];
    q_start = static_cast<int>(queries.start);
    q_length = static_cast<int>(queries.length);
    k_start = static_cast<int>(keys.start);
    k_length = static_cast<int>(keys.length);
    rows = q_length * args.sharing;
    position = static_cast<int>(args.problem.first_position(q_length, k_length));
  }

  /// The keys that any of the queries `first` to `last` sees. With the two swapped, those that all
  /// of them see.
  [[nodiscard]] __device__ Interval visible_keys(const Window& window, int first, int last) const {
    const int begin = clamp_to(position + first - window.left, 0, k_length);
    return {begin, clamp_to(position + last + window.right + 1, begin, k_length)};
  }
};

struct Row {
  int query, head;

  __device__ Row(const Arguments& args, int kv_head, int row)
      : query(static_cast<int>(static_cast<unsigned>(row) / args.sharing)),
        head(kv_head * args.sharing + row - query * args.sharing) {}
};

struct Work {
  /// Negative for a block with nothing to do.
  int sequence = -1;
  int kv_head = 0;
  /// Prefill: which tile, counted from the end.
  int rank = 0;
  /// With split keys: this block takes piece `split` of the sequence's `splits`.
  int split = 0;
  int splits = 1;
};

/// The finder counts tiles of one head each. There are never fewer of those than of ours.
template <int kRows>
__device__ __forceinline__ Work find_tile(const Arguments& args) {
  const AttentionProblem& problem = args.problem;
  TileFinder<kRows> finder(problem.queries, static_cast<int>(problem.batch),
                           static_cast<int>(problem.heads), args.group_size);
  const auto [sequence, place] = finder.find(static_cast<int>(blockIdx.x));
  return {.sequence = sequence,
          .kv_head = place.head / args.sharing,
          .rank = place.rank * args.sharing + place.head % args.sharing};
}

/// The key blocks that a sequence could share out; none for one that must stay whole.
template <int kKeys>
__device__ __forceinline__ int divisible_blocks(const Arguments& args, int index) {
  if (index >= args.problem.batch) return 0;
  const Sequence sequence(args, index);
  if (sequence.rows == 0 || sequence.rows > args.splits.rows) return 0;
  return ceil_div(sequence.visible_keys(args.window, 0, sequence.q_length - 1).size(), kKeys);
}

/// A sequence's share of the target, and one at least: so the batch has at most target + batch
/// pieces. Rounding leans down, since pieces beyond the target wait for a second wave.
__device__ __forceinline__ int piece_count(int blocks, float pieces_per_block) {
  constexpr int kMinPieceBlocks = 2;
  constexpr int kMaxPieces = 128;
  const auto share = static_cast<int>(static_cast<float>(blocks) * pieces_per_block + 0.25F);
  return max(1, min(share, min(ceil_div(blocks, kMinPieceBlocks), kMaxPieces)));
}

/// Key heads vary fastest, so that neighbouring blocks read neighbouring memory. The first block of
/// a sequence tells the merge where its pieces are.
template <int kKeys>
__device__ __forceinline__ Work find_piece(const Arguments& args) {
  const auto kv_heads = static_cast<unsigned>(args.problem.kv_heads);
  const auto kv_head = static_cast<int>(blockIdx.x % kv_heads);
  const auto piece = static_cast<int>(blockIdx.x / kv_heads);
  if (args.splits.target == 0) return {.sequence = piece, .kv_head = kv_head};

  const auto batch = static_cast<int>(args.problem.batch);
  const int lane = lane_index();
  float total = 0;
#pragma unroll 1
  for (int first = 0; first < batch; first += kWarpSize) {
    total += static_cast<float>(divisible_blocks<kKeys>(args, first + lane));
  }
  const float pieces_per_block =
      __fdividef(static_cast<float>(args.splits.target), fmaxf(reduce_lanes(total, Sum{}), 1));

  int before = 0;
#pragma unroll 1
  for (int first = 0; first < batch; first += kWarpSize) {
    const int blocks = divisible_blocks<kKeys>(args, first + lane);
    const int count = first + lane < batch ? piece_count(blocks, pieces_per_block) : 0;
    const int through = before + running_sum(count);
    before = __shfl_sync(kAllLanes, through, kWarpSize - 1);
    if (before <= piece) continue;

    const int owner = __popc(__ballot_sync(kAllLanes, through <= piece));
    const Interval pieces{__shfl_sync(kAllLanes, through - count, owner),
                          __shfl_sync(kAllLanes, through, owner)};
    if (piece == pieces.begin && kv_head == 0 && threadIdx.x == 0) {
      args.splits.pieces[first + owner] = pieces;
    }
    return {first + owner, kv_head, 0, piece - pieces.begin, pieces.size()};
  }
  return {};
}

/// The work's share of `keys`, in whole blocks.
template <int kKeys>
__device__ __forceinline__ Interval share_of(Interval keys, const Work& work) {
  const int blocks = ceil_div(keys.size(), kKeys);
  const int each = blocks / work.splits;
  const int longer = blocks % work.splits;
  const auto start = [&](int split) {
    return min(keys.begin + (split * each + min(split, longer)) * kKeys, keys.end);
  };
  return {start(work.split), start(work.split + 1)};
}

}  // namespace kops::cuda::sm80
