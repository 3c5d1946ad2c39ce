// The producer warpgroup of the Hopper attention kernel. One warp picks tiles and loads their
// queries, one streams keys, and one streams values; so none of them ever waits for another's ring.
#pragma once

#include "cuda/attention/sm90_shared.cuh"
#include "cuda/attention/tile_finder.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/tile/load_rows.cuh"

namespace kops::cuda::sm90 {

template <Tiling kTiling>
__device__ __forceinline__ void describe_work(Work& work, const Arguments& args, int sequence,
                                              TilePlace place) {
  const AttentionProblem& problem = args.problem;
  work.head = place.head;
  work.kv_head =
      place.head / (static_cast<int>(problem.heads) / static_cast<int>(problem.kv_heads));
  work.q_entry = problem.queries.packed ? 0 : sequence;
  work.k_entry = problem.keys.packed ? 0 : sequence;

  const RowRange queries = problem.queries[sequence];
  const auto q_length = static_cast<int>(queries.length);
  const int q_end = q_length - place.rank * kTiling.queries;
  const int q_count = min(q_end, kTiling.queries);
  work.q_origin = static_cast<int>(queries.start) + q_end - kTiling.queries;
  work.q_count = q_count;

  const RowRange k_rows = problem.keys[sequence];
  const Interval keys = padded_rows(static_cast<int>(k_rows.length), kTiling.keys);
  const int end =
      static_cast<int>(problem.first_position(q_length, keys.size())) + keys.begin + q_end;
  work.k_origin = static_cast<int>(k_rows.start) - keys.begin;
  work.keys = keys;
  work.position = end - kTiling.queries;
  work.blocks = args.window.touched_blocks({end - q_count, end}, keys, kTiling.keys);

  const Strided<2>& slopes = problem.alibi_slopes;
  const Strided<1>& sinks = problem.sinks;
  if (slopes) {
    work.slope = args.inverse_scale * load_float(slopes.at(sequence, place.head), slopes.dtype);
  }
  work.sink = sinks ? load_float(sinks.at(place.head), sinks.dtype) : -kInfinity<float>;
}

template <Tiling kTiling>
__device__ __forceinline__ void describe_terms(HeadTerms& terms, const AttentionProblem& problem,
                                               int sequence, TilePlace place) {
  terms.bias = problem.bias.at(sequence, place.head);
  terms.mask = problem.mask.at(sequence, place.head);
  terms.query =
      static_cast<int>(problem.queries[sequence].length) - (place.rank + 1) * kTiling.queries;
  if (problem.dropout) terms.dropout = problem.dropout.head(sequence, place.head);
}

/// Renumbers the heads of sequences of equal length, so that the sequence varies fastest.
__device__ __forceinline__ void put_heads_outermost(const AttentionProblem& problem, int& sequence,
                                                    int& head) {
  const int index = sequence * static_cast<int>(problem.heads) + head;
  sequence = index % static_cast<int>(problem.batch);
  head = index / static_cast<int>(problem.batch);
}

__device__ __forceinline__ int next_tile_index(const Arguments& args, int round) {
  const auto block = static_cast<int>(blockIdx.x);
  const auto blocks = static_cast<int>(gridDim.x);
  if (args.claimed == nullptr || round == 0) return fixed_tile_index(round, block, blocks);
  return blocks + ptx::uniform(lane_index() == 0 ? atomicAdd(args.claimed, 1) : 0);
}

/// By a whole warp.
template <class T, Tiling kTiling>
__device__ __forceinline__ void schedule_tiles(Shared<T, kTiling>& shared, const Arguments& args) {
  const AttentionProblem& problem = args.problem;
  TileFinder<kTiling.queries> finder(problem.queries, static_cast<int>(problem.batch),
                                     static_cast<int>(problem.heads), args.group_size);
  for (int tile = 0;; ++tile) {
    // Waiting first keeps a block from claiming work earlier than it must.
    shared.work_ring.wait_until_free(tile);
    auto [sequence, place] = finder.find(next_tile_index(args, tile));
    if (lane_index() == 0) {
      Work& work = shared.work[shared.work_ring.slot(tile)];
      work.q_count = 0;
      if constexpr (kTiling.scored()) {
        if (sequence >= 0) {
          if (args.terms.heads_outermost) put_heads_outermost(problem, sequence, place.head);
          describe_terms<kTiling>(shared.terms.heads[shared.work_ring.slot(tile)], problem,
                                  sequence, place);
        }
      }
      if (sequence >= 0) describe_work<kTiling>(work, args, sequence, place);
      shared.work_ring.publish(tile);
      if (sequence >= 0) {
        load_rows(shared.q, shared.q_ring, tile, args.q_map,
                  {work.q_entry, work.head, work.q_origin + kTiling.queries - work.q_count,
                   work.q_count});
      }
    }
    __syncwarp();
    if (sequence < 0) return;
  }
}

/// By lane 0. Streams the key or value blocks of every tile, last block first.
template <class T, Tiling kTiling, class Slots>
__device__ __forceinline__ void stream_blocks(Shared<T, kTiling>& shared, Slots& slots,
                                              Ring<kKeyStages>& ring, const CUtensorMap& map) {
  unsigned item = 0;
  for (unsigned tile = 0;; ++tile) {
    const Work work = shared.await_work(tile);
    if (work.q_count == 0) return;
    shared.work_ring.release_by_lane(tile);
    for (int block = work.blocks.end - 1; block >= work.blocks.begin; --block) {
      const int first = max(block * kTiling.keys, work.keys.begin);
      const int count = (block + 1) * kTiling.keys - first;
      load_rows(slots, ring, item++, map,
                {work.k_entry, work.kv_head, work.k_origin + first, count});
    }
  }
}

template <class T, Tiling kTiling>
__device__ __forceinline__ void produce(Shared<T, kTiling>& shared, const Arguments& args,
                                        int warp) {
  if (warp == 0) {
    schedule_tiles(shared, args);
  } else if (warp == 1 && lane_index() == 0) {
    stream_blocks(shared, shared.k, shared.k_ring, args.k_map);
  } else if (warp == 2 && lane_index() == 0) {
    stream_blocks(shared, shared.v, shared.v_ring, args.v_map);
  }
}

}  // namespace kops::cuda::sm90
