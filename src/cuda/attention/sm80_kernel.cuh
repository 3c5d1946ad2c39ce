// The attention forward kernel on mma.sync and cp.async, behind both sm80_mma and sm80_split.
//
// A tile holds the rows of one sequence that share a key head, so keys and values are read once for
// all those heads. Its queries stay in shared memory while key and value blocks take turns in a
// ring; whichever buffer the warps have just left is refilled at once. Blocks count from the first
// key that the tile sees, and are zero-filled after the last.
#pragma once

#include <utility>

#include "cuda/attention/score_terms.cuh"
#include "cuda/attention/sm80_loader.cuh"
#include "cuda/attention/sm80_results.cuh"
#include "cuda/tile/warp_products.cuh"

namespace kops::cuda::sm80 {

/// One of a thread's two rows of a register tile, for ScoreTerms: the two may differ in head.
struct ScoreRow {
  int half, query, key;

  /// Calls function(value, i, j).
  template <int kColumns, class Function>
  __device__ __forceinline__ void for_each(Accumulator<kColumns>& scores,
                                           const Function& function) const {
    scores.for_each([&](float& value, int value_half, int column) {
      if (value_half == half) function(value, query, key + lane_column() + column);
    });
  }
};

/// A block's work on one tile.
template <class T, std::size_t kIndex>
class TileAttention {
 public:
  static constexpr int kChannels = kTilings[kIndex].channels;
  static constexpr int kRows = kTilings[kIndex].rows;
  static constexpr int kKeys = kTilings[kIndex].keys;
  static constexpr int kBuffers = kTilings[kIndex].buffers;
  static constexpr int kThreads = kTilings[kIndex].threads();
  static constexpr bool kGeneral = kTilings[kIndex].general;
  static constexpr int kTiles = kTilings[kIndex].warp_rows() / kWarpRows;

  using Buffer = SharedTile<T, kKeys, kChannels>;
  struct Shared {
    SharedTile<T, kRows, kChannels> queries;
    Buffer ring[kBuffers];
  };
  static_assert(sizeof(Shared) == kTilings[kIndex].shared_bytes());

  __device__ __forceinline__ TileAttention(const Arguments& args, Shared& shared, const Work& work,
                                           const Sequence& sequence, int tile)
      : args_(args), shared_(shared), work_(work), sequence_(sequence), first_row_(tile * kRows) {}

  __device__ __forceinline__ void run() {
    const int first_query = row_at(0).query;
    const int last_query = min(row_at(kRows - 1).query, sequence_.q_length - 1);
    const Interval unmasked = sequence_.visible_keys(args_.window, last_query, first_query);
    Interval keys = sequence_.visible_keys(args_.window, first_query, last_query);
    if constexpr (kGeneral) keys = share_of<kKeys>(keys, work_);

    Loader loader(args_.problem, sequence_, work_.kv_head, keys);
    start_queries();
#pragma unroll
    for (int turn = 0; turn < kBuffers - 1; ++turn) {
      start_turn(loader, turn, shared_.ring[turn]);
    }
    clear(output_);

    for (int key = keys.begin; key < keys.end; key += kKeys) {
      Scores scores[kTiles];
      multiply_keys(scores, next_buffer(loader, 0));
      if (kGeneral && args_.scored) add_terms(scores[0], key);
      if (key < unmasked.begin || key + kKeys > unmasked.end) mask(scores, key);

      Buffer& values = next_buffer(loader, 1);
#pragma unroll
      for (int t = 0; t < kTiles; ++t) {
        softmax_[t].absorb(scores[t], {0, 0}, args_.scale).apply(output_[t]);
      }
      if (kGeneral && args_.problem.dropout) drop(scores[0], key);
      multiply_values(scores, values);
    }

    // From here on the shared tiles serve for staging.
    ptx::wait_for_copies<0>();
    __syncthreads();
    store();
  }

 private:
  using Scores = Accumulator<kKeys>;
  using Loader = BlockLoader<T, kThreads, kKeys, kBuffers / 2>;
  static_assert(!kGeneral || kTiles == 1);

  __device__ static int warp() { return static_cast<int>(threadIdx.x % kThreads / kWarpSize); }
  /// The first row of this warp's register tile `t`.
  __device__ static int warp_row(int t) { return (warp() * kTiles + t) * kWarpRows; }

  [[nodiscard]] __device__ __forceinline__ Row row_at(int tile_row) const {
    return {args_, work_.kv_head, first_row_ + tile_row};
  }

  template <int kColumns>
  __device__ __forceinline__ static void clear(Accumulator<kColumns> (&sums)[kTiles]) {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      sums[t].for_each([](float& value, int, int) { value = 0; });
    }
  }

  /// They join the first block's group of copies.
  __device__ __forceinline__ void start_queries() const {
    const AttentionProblem& problem = args_.problem;
    const Row row = row_at(located_row<kThreads>());
    const T* located =
        problem.q.typed_at<const T>(sequence_.index, sequence_.q_start + row.query, row.head);
    start_gathering<kThreads>(shared_.queries, located, sequence_.rows - first_row_,
                              problem.head_size);
  }

  /// Even turns bring keys, and odd ones values.
  __device__ __forceinline__ static void start_turn(Loader& loader, int turn, Buffer& buffer) {
    if (turn % 2 == 0) {
      loader.start_keys(buffer);
    } else {
      loader.start_values(buffer);
    }
  }

  /// Waits for the next buffer of the ring, and refills the one before it.
  __device__ __forceinline__ Buffer& next_buffer(Loader& loader, int turn) {
    // In a ring of two the places are constants.
    const int previous = kBuffers == 2 ? 1 - turn : place_;
    place_ = previous == kBuffers - 1 ? 0 : previous + 1;
    ptx::wait_for_copies<kBuffers - 2>();
    __syncthreads();
    start_turn(loader, turn + kBuffers - 1, shared_.ring[previous]);
    return shared_.ring[place_];
  }

  __device__ __forceinline__ void multiply_keys(Scores (&scores)[kTiles], Buffer& keys) const {
    clear(scores);
#pragma unroll
    for (int step = 0; step < kChannels / 16; ++step) {
      std::uint32_t queries[kTiles][4];
#pragma unroll
      for (int t = 0; t < kTiles; ++t) {
        load_left(queries[t], shared_.queries, warp_row(t), step);
      }
      multiply_step_transposed(scores, queries, keys, 0, step);
    }
  }

  __device__ __forceinline__ void multiply_values(const Scores (&weights)[kTiles], Buffer& values) {
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
      std::uint32_t rounded[kTiles][4];
#pragma unroll
      for (int i = 0; i < 4 * kTiles; ++i) {
        const float* pair = &weights[i / 4].values[8 * step + i % 4 * 2];
        rounded[i / 4][i % 4] = ptx::pack<T>(pair[0], pair[1]);
      }
      multiply_step(output_, rounded, values, 16 * step);
    }
  }

  /// Calls function(terms, row) for both of this thread's rows.
  template <class Function>
  __device__ __forceinline__ void for_each_row(int key, const Function& function) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Row row = row_at(ptx::anchored(warp_row(0) + row_in_warp(half)));
      function(terms_of(row.head), ScoreRow{half, row.query, key});
    }
  }

  [[nodiscard]] __device__ __forceinline__ ScoreTerms<T> terms_of(int head) const {
    return {args_.problem, sequence_.index, head, sequence_.q_length, sequence_.k_length};
  }

  __device__ __forceinline__ void add_terms(Scores& scores, int key) const {
    terms_of(0).scale_and_cap(scores);  // the same for every head
    for_each_row(key,
                 [&](const auto& terms, const ScoreRow& row) { terms.add_terms(scores, row); });
  }

  __device__ __forceinline__ void drop(Scores& weights, int key) const {
    for_each_row(key, [&](const auto& terms, const ScoreRow& row) { terms.drop(weights, row, 1); });
  }

  /// Hides the keys outside each row's window or beyond the sequence. Few blocks need it, so the
  /// bounds are worked out here and hold no registers elsewhere.
  __device__ __forceinline__ void mask(Scores (&scores)[kTiles], int key) const {
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      const int query = row_at(ptx::anchored(warp_row(i / 2) + row_in_warp(i % 2))).query;
      const Interval seen = sequence_.visible_keys(args_.window, query, query);
      const int first = key + lane_column();
      const Interval columns{seen.begin - first, seen.end - first};
      scores[i / 2].for_each([&](float& value, int half, int column) {
        if (half == i % 2 && !columns.contains(column)) value = -kInfinity<float>;
      });
    }
  }

  __device__ __forceinline__ void store() {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      const PartialSum parts[2] = {softmax_[t].partial(0, args_.scale),
                                   softmax_[t].partial(1, args_.scale)};
      const int first_row = ptx::anchored(first_row_ + warp_row(t));
      if (kGeneral && work_.splits > 1) {
        store_piece(args_, sequence_, first_row, parts, output_[t]);
      } else {
        store_rows(args_, sequence_, work_.kv_head, first_row, parts, output_[t], shared_.queries);
      }
    }
  }

  const Arguments& args_;
  Shared& shared_;
  const Work& work_;
  const Sequence& sequence_;
  int first_row_;
  int place_ = kBuffers - 1;
  OnlineSoftmax softmax_[kTiles];
  Accumulator<kChannels> output_[kTiles];
};

template <class T, std::size_t kIndex>
__global__ void __launch_bounds__(TileAttention<T, kIndex>::kThreads)
    attend(const __grid_constant__ Arguments args) {
  using Tile = TileAttention<T, kIndex>;
  extern __shared__ __align__(1024) uint4 forward_tiles[];
  auto& shared = *reinterpret_cast<typename Tile::Shared*>(forward_tiles);
  ptx::follow_previous_kernel();

  const bool decode = Tile::kGeneral && args.decode;
  const Work work = decode ? find_piece<Tile::kKeys>(args) : find_tile<Tile::kRows>(args);
  if (work.sequence < 0) return;

  // The main loop seldom needs this, and has no registers to spare for it.
  __shared__ Sequence sequence;
  if (threadIdx.x == 0) sequence = Sequence(args, work.sequence);
  __syncthreads();

  // Decode expects one tile, but a ragged sequence may turn out to have more.
  for (int tile = ceil_div(sequence.rows, Tile::kRows) - 1 - work.rank; tile >= 0; --tile) {
    Tile(args, shared, work, sequence, tile).run();
    if (!decode) return;
    __syncthreads();
  }
}

template <class T, std::size_t kIndex>
void launch_tiling(const Arguments& args, std::int64_t blocks, const Device& device) {
  constexpr Tiling kTiling = kTilings[kIndex];
  const Grid grid{.blocks = blocks, .threads = kTiling.threads(), .early_start = true};
  launch_with_shared<attend<T, kIndex>, kTiling.shared_bytes()>(grid, device, args);
}

template <class T, std::size_t... kIndices>
constexpr auto tiling_launchers(std::index_sequence<kIndices...> /*indices*/) {
  return std::array{&launch_tiling<T, kIndices>...};
}

template <class T>
void launch_typed(std::size_t index, const Arguments& args, std::int64_t blocks,
                  const Device& device) {
  tiling_launchers<T>(std::make_index_sequence<kTilings.size()>{})[index](args, blocks, device);
}

}  // namespace kops::cuda::sm80
