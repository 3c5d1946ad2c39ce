// The producer warpgroup of the Hopper backward kernel. One warp loads tiles, one loads the rows'
// statistics, and one for each consumer adds its pieces of dq to global memory.
#pragma once

#include <cuda/atomic>

#include "cuda/attention/huge_lse.cuh"
#include "cuda/attention/sm90_backward_shared.cuh"
#include "cuda/attention/tile_finder.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/tile/load_rows.cuh"

namespace kops::cuda::sm90::backward {

/// By a whole warp. Blocks that take turns wait for those of lower tiles, which must therefore have
/// started. CUDA promises no order, so they number themselves.
__device__ __forceinline__ int claim_tile(int* claimed) {
  if (claimed == nullptr) return static_cast<int>(blockIdx.x);
  return ptx::uniform(lane_index() == 0 ? atomicAdd(claimed, 1) : 0);
}

/// By a whole warp, of which one lane should keep the result.
template <Tiling kTiling>
__device__ __forceinline__ Work find_work(const Arguments& args) {
  const AttentionProblem& problem = args.problem.forward;
  const auto kv_heads = static_cast<int>(problem.kv_heads);
  TileFinder<kTiling.keys> finder(problem.keys, static_cast<int>(problem.batch),
                                  kv_heads * args.parts, args.group_size);
  const auto [sequence, place] = finder.find(claim_tile(args.claimed));
  Work work{.sequence = sequence};
  if (sequence < 0) return work;

  const int sharing = static_cast<int>(problem.heads) / kv_heads;
  work.kv_head = place.head / args.parts;
  work.part = place.head % args.parts;
  work.heads = {work.kv_head * sharing + work.part * sharing / args.parts,
                work.kv_head * sharing + (work.part + 1) * sharing / args.parts};
  work.queries = problem.queries[sequence];
  work.keys = problem.keys[sequence];
  work.position = static_cast<int>(problem.first_position(work.queries.length, work.keys.length));

  // The first key tile goes first: under a causal mask it has the most queries.
  work.tile = place.rank;
  work.first_key = place.rank * kTiling.keys -
                   padded_rows(static_cast<int>(work.keys.length), kTiling.keys).begin;

  // Seen from the keys, the window is mirrored, and a key sits at the padded query of its position.
  const Interval queries = padded_rows(static_cast<int>(work.queries.length), kTiling.queries);
  const Window mirrored{args.window.right, args.window.left};
  const int shift = queries.begin - work.position;
  const Interval keys{max(work.first_key, 0) + shift, work.first_key + kTiling.keys + shift};
  work.q_padding = queries.begin;
  if (mirrored.visible(keys, queries).size() > 0) {
    work.blocks = mirrored.touched_blocks(keys, queries, kTiling.queries);
  }
  // Padded queries need no mask, as their lse is +inf. Padded keys do.
  if (work.first_key >= 0)
    work.unmasked = mirrored.unmasked_blocks(keys, {0, queries.end}, kTiling.queries);
  return work;
}

/// The real ones among `count` padded queries from `first`, as rows of the tensor.
__device__ __forceinline__ Interval real_queries(const Work& work, int first, int count) {
  const int origin = static_cast<int>(work.queries.start) - work.q_padding;
  return {origin + clamp_to(work.q_padding, first, first + count), origin + first + count};
}

/// By lane 0.
template <class T, Tiling kTiling>
__device__ __forceinline__ void load_tiles(Shared<T, kTiling>& shared, const Arguments& args) {
  const Work& work = shared.work;
  const AttentionProblem& problem = args.problem.forward;
  const int padding = max(-work.first_key, 0);
  const RowSpan keys{problem.keys.packed ? 0 : work.sequence, work.kv_head,
                     static_cast<int>(work.keys.start) + work.first_key + padding,
                     kTiling.keys - padding};
  load_rows(shared.k, shared.k_ring, 0, args.k_map, keys);
  load_rows(shared.v, shared.v_ring, 0, args.v_map, keys);

  for_each_step(work, [&](unsigned step, int head, int block) {
    const Interval rows = real_queries(work, block * kTiling.queries, kTiling.queries);
    const RowSpan queries{problem.queries.packed ? 0 : work.sequence, head, rows.begin,
                          rows.size()};
    load_rows(shared.q, shared.q_ring, step, args.q_map, queries);
    load_rows(shared.dout, shared.dout_ring, step, args.dout_map, queries);
  });
}

/// By a whole warp.
template <class T, Tiling kTiling>
__device__ __forceinline__ void load_statistics(Shared<T, kTiling>& shared, const Arguments& args) {
  constexpr int kPerLane = kTiling.queries / kWarpSize;
  const Work& work = shared.work;
  for_each_step(work, [&](unsigned step, int head, int block) {
    const int first = block * kTiling.queries - work.q_padding + lane_index();
    const RowStatistics* source =
        args.rows.statistics +
        args.rows.dq.index(work.sequence, head, static_cast<int>(work.queries.start) + first);
    RowStatistics rows[kPerLane];
    bool huge = false;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      rows[i] =
          first + i * kWarpSize >= 0 ? source[i * kWarpSize] : RowStatistics{kInfinity<float>, 0};
      huge |= is_huge(rows[i].lse_log2);
    }

    shared.q_ring.wait_until_free(step);
    auto& slot = shared.statistics[shared.q_ring.slot(step)];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      slot.lse_log2[i * kWarpSize + lane_index()] = rows[i].lse_log2;
      slot.delta[i * kWarpSize + lane_index()] = rows[i].delta;
    }
    huge = __any_sync(kAllLanes, huge);
    if (lane_index() == 0) slot.huge = huge;
    shared.q_ring.publish(step);
  });
}

/// How many key tiles before this one add to a query block's dq. Tiles are claimed in order, so
/// those are running or done, and waiting for them cannot deadlock.
template <Tiling kTiling>
__device__ __forceinline__ int turn_of(const Work& work, const Arguments& args, int block) {
  const int first_query = max(block * kTiling.queries - work.q_padding, 0);
  const int k_padding = work.tile * kTiling.keys - work.first_key;
  return work.tile -
         (max(work.position + first_query - args.window.left, 0) + k_padding) / kTiling.keys;
}

/// By one thread. Returns once `piece` has been read, or in deterministic mode once it is added.
template <Tiling kTiling>
__device__ __forceinline__ void add_dq_piece(const DqPiece& piece, const PiecePlace<kTiling>& place,
                                             const Work& work, const Arguments& args, int head,
                                             int block) {
  namespace bulk = ::cuda::ptx;
  const RowSums& dq = args.rows.dq;
  const Interval rows =
      real_queries(work, block * kTiling.queries + place.first_query, kWarpgroupRows);
  if (rows.size() == 0 || place.slab >= dq.slabs) return;

  const std::int64_t first = dq.index(work.sequence, head, rows.begin);
  const auto turn = [&] {
    return ::cuda::atomic_ref<int, ::cuda::thread_scope_device>(
        args.turns[place.slab * dq.index.count + first + rows.size() - 1]);
  };
  if (args.turns != nullptr) {
    // Overlapping sequences could count past a turn, so this waits for "at least".
    const int own_turn = turn_of<kTiling>(work, args, block);
    while (turn().load(::cuda::memory_order_acquire) < own_turn) {
    }
    bulk::fence_proxy_async(bulk::space_global);
  }
  bulk::cp_reduce_async_bulk(
      bulk::space_global, bulk::space_shared, bulk::op_add, &dq.row(place.slab, first)->x,
      &piece[kWarpgroupRows - rows.size()][0].x, rows.size() * sizeof(piece[0]));
  bulk::cp_async_bulk_commit_group();
  bulk::cp_async_bulk_wait_group_read(bulk::n32_t<0>{});
  if (args.turns != nullptr) {
    bulk::cp_async_bulk_wait_group(bulk::n32_t<0>{});
    turn().fetch_add(1, ::cuda::memory_order_release);
  }
}

/// By lane 0.
template <class T, Tiling kTiling>
__device__ __forceinline__ void add_dq_pieces(Shared<T, kTiling>& shared, const Arguments& args,
                                              int consumer) {
  constexpr int kPieces = kTiling.pieces();
  auto& ring = shared.dq_rings[consumer];
  for_each_step(shared.work, [&](unsigned step, int head, int block) {
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      ring.wait_until_full(step * kPieces + piece);
      add_dq_piece<kTiling>(shared.dq_piece(consumer, piece, step), {consumer, piece}, shared.work,
                            args, head, block);
      ring.release_by_lane(step * kPieces + piece);
      if (kTiling.wide()) (piece == 0 ? shared.dout_ring : shared.q_ring).release_by_lane(step);
    }
  });
  ::cuda::ptx::cp_async_bulk_wait_group(::cuda::ptx::n32_t<0>{});
}

template <class T, Tiling kTiling>
__device__ __forceinline__ void produce(Shared<T, kTiling>& shared, const Arguments& args,
                                        int warp) {
  if (warp == 1) return load_statistics(shared, args);
  if (lane_index() != 0) return;
  if (warp == 0) return load_tiles(shared, args);
  add_dq_pieces(shared, args, warp - 2);
}

}  // namespace kops::cuda::sm90::backward
