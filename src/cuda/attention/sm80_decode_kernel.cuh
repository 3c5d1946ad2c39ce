// The decode kernel, in which every warp streams keys of its own.
#pragma once

#include "cuda/attention/sm80_decode_merge.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/early_start.cuh"
#include "cuda/tile/warp_products.cuh"

namespace kops::cuda::decode {

constexpr int kStages = 3;

/// As many as fill 96 KB, which keeps 64 KB in flight.
constexpr int warps_for(int channels) {
  return 512 / channels;
}

template <class T, int kChannels>
struct Stage {
  SharedTile<T, kStageKeys, kChannels> k, v;
};

/// Copies a warp's stages, `step` apart, from the cache. Lane n knows where the nth next one lies.
template <class T, int kChannels>
class StageLoader {
 public:
  __device__ __forceinline__ StageLoader(const Arguments& args, int sequence, const Keys& keys,
                                         Interval stages, int step)
      : args_(args),
        sequence_(sequence),
        keys_(keys),
        next_(stages.begin),
        end_(stages.end),
        step_(step),
        current_(locate(0)),
        later_(locate(kWarpSize)) {}

  /// Commits a group even after the last stage, so that waits can count groups.
  __device__ __forceinline__ void start_next(Stage<T, kChannels>& stage) {
    if (next_ < end_) {
      if (lane_ == kWarpSize) {
        lane_ = 0;
        current_ = later_;
        later_ = locate(kWarpSize);
      }
      const int entry =
          clamp_to(__shfl_sync(kAllLanes, current_.entry, lane_), 0, args_.page_count - 1);
      const int row = __shfl_sync(kAllLanes, current_.row, lane_++);
      const int count = keys_.length - next_ * kStageKeys;
      copy(stage.k, args_.k, entry, row, count, args_.head_size);
      copy(stage.v, args_.v, entry, row, count, args_.value_size);
      next_ += step_;
    }
    ptx::commit_copies();
  }

 private:
  struct Place {
    int entry, row;
  };

  /// Page numbers are loaded 32 stages ahead: loads return in order, so a wait for a recent one
  /// would drain the copies before it.
  [[nodiscard]] __device__ __forceinline__ Place locate(int ahead) const {
    const int stage = next_ + (ahead + lane_index()) * step_;
    if (args_.pages.data == nullptr) return {sequence_, keys_.start + stage * kStageKeys};
    if (stage >= end_) return {0, 0};
    const unsigned key = stage * kStageKeys;
    const auto size = static_cast<unsigned>(args_.page_size);
    const Indices pages{args_.pages.data + std::int64_t{sequence_} * args_.table_stride,
                        args_.pages.stride};
    return {pages[static_cast<int>(key / size)], static_cast<int>(key % size)};
  }

  /// Eight lanes take a row. Rows from `count` on become zeros, and are not read.
  __device__ __forceinline__ static void copy(SharedTile<T, kStageKeys, kChannels>& tile,
                                              const Rows<std::uint16_t>& source, int entry,
                                              int first, int count, int channels) {
    const int row = lane_index() / 8;
    const int chunk = lane_index() % 8;
    const T* address = source.at<T>(entry, first + row, static_cast<int>(blockIdx.x)) + 8 * chunk;
#pragma unroll
    for (int pass = 0; pass < kStageKeys; pass += 4) {
#pragma unroll
      for (int slab = 0; slab < kChannels / 64; ++slab) {
        ptx::copy_async_once(&tile.chunks[slab][pass + row][chunk ^ (pass % 8 + row)],
                             address + 64 * slab,
                             pass + row < count && 64 * slab + 8 * chunk < channels);
      }
      address += std::int64_t{4} * source.row_stride;
    }
  }

  const Arguments& args_;
  int sequence_;
  const Keys& keys_;
  int next_, end_, step_;
  int lane_ = 0;
  Place current_, later_;
};

/// A block's work: all the rows of key head blockIdx.x, against piece blockIdx.y of the keys.
template <class T, int kChannels>
class PieceAttention {
 public:
  static constexpr int kWarps = warps_for(kChannels);

  union Shared {
    Stage<T, kChannels> stages[kWarps][kStages];
    struct {
      /// Padded, so that a warp's rows fall in different banks.
      float values[kWarps][kWarpRows][kChannels + 8];
      PartialSum sums[kWarps][kWarpRows];
    } results;
  };

  __device__ __forceinline__ PieceAttention(const Arguments& args, Shared& shared,
                                            const Share& share)
      : args_(args), shared_(shared), share_(share), keys_(args.cutting.keys_of(share.sequence)) {}

  __device__ __forceinline__ void run() {
    const Interval stages = warp_stages();
    StageLoader<T, kChannels> loader(args_, share_.sequence, keys_, stages, kWarps);
    load_queries();
    auto& ring = shared_.stages[warp()];
#pragma unroll 1
    for (int slot = 0; slot < kStages; ++slot) {
      loader.start_next(ring[slot]);
    }
    clear(output_);

    for (int stage = stages.begin, slot = 0; stage < stages.end; stage += kWarps) {
      ptx::wait_for_copies<kStages - 1>();
      __syncwarp();
      attend(ring[slot], stage * kStageKeys);
      __syncwarp();
      loader.start_next(ring[slot]);
      slot = slot + 1 == kStages ? 0 : slot + 1;
    }
    merge_warps();
  }

 private:
  __device__ static int warp() { return static_cast<int>(threadIdx.x / kWarpSize); }
  __device__ static int kv_head() { return static_cast<int>(blockIdx.x); }

  /// The piece's stages are dealt out to the warps in turn.
  [[nodiscard]] __device__ __forceinline__ Interval warp_stages() const {
    const unsigned count = share_.pieces.size();
    const unsigned each = static_cast<unsigned>(keys_.stages.size()) / count;
    const unsigned longer = keys_.stages.size() - each * count;
    const auto start = [&](unsigned piece) {
      return keys_.stages.begin + static_cast<int>(piece * each + min(piece, longer));
    };
    const unsigned piece = blockIdx.y - share_.pieces.begin;
    return {start(piece) + warp(), start(piece + 1)};
  }

  __device__ __forceinline__ void load_queries() {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Row row = args_.row(kv_head(), row_in_warp(half));
      const int position = keys_.position + row.query;
      seen_[half] = args_.cutting.window.visible({position, position + 1}, {0, keys_.length});
      const int channels = row_in_warp(half) < args_.rows ? args_.head_size : 0;
      const auto* pairs =
          args_.q.at<std::uint32_t>(share_.sequence, row.query, row.head) + lane_column() / 2;
#pragma unroll
      for (int chunk = 0; chunk < kChannels / 8; ++chunk) {
        queries_[chunk / 2][0][chunk % 2 * 2 + half] = 8 * chunk < channels ? pairs[4 * chunk] : 0;
      }
    }
  }

  __device__ __forceinline__ void attend(Stage<T, kChannels>& stage, int first_key) {
    Accumulator<kStageKeys> scores[1];
    clear(scores);
#pragma unroll
    for (int step = 0; step < kChannels / 16; ++step) {
      multiply_step_transposed(scores, queries_[step], stage.k, 0, step);
    }
    scores[0].for_each([&](float& value, int half, int column) {
      if (!seen_[half].contains(first_key + lane_column() + column)) value = -kInfinity<float>;
    });
    softmax_.absorb(scores[0], {-0.0F, -0.0F}, args_.scale).apply(output_[0]);
    Fragments<T, kStageKeys> weights;
    weights.round_from(scores[0]);
    multiply_step(output_, weights.pairs, stage.v, 0);
  }

  __device__ __forceinline__ void merge_warps() {
    auto& [values, sums] = shared_.results;
    __syncthreads();  // the results overwrite the stages
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = row_in_warp(half);
      const PartialSum part = softmax_.partial(half, args_.scale);
      if (row >= args_.rows) continue;
      if (lane_column() == 0) sums[warp()][row] = part;
#pragma unroll
      for (int chunk = 0; chunk < kChannels / 8; ++chunk) {
        const float* pair = &output_[0].values[4 * chunk + 2 * half];
        *reinterpret_cast<float2*>(&values[warp()][row][8 * chunk + lane_column()]) = {pair[0],
                                                                                       pair[1]};
      }
    }
    __syncthreads();

    constexpr int kRanges = ceil_div(kChannels, kWarpChannels);
#pragma unroll 1
    for (int index = warp(); index < args_.rows * kRanges; index += kWarps) {
      const int row = index / kRanges;
      const int channel = index % kRanges * kWarpChannels + 4 * lane_index();
      MergedRow merged;
      merged.add<kWarps>(&sums[0][row], &values[0][row][channel % kChannels], kWarps, kWarpRows,
                         kChannels + 8);
      if (channel >= args_.value_size) continue;
      if (share_.pieces.size() == 1) {
        merged.store<T>(args_, share_.sequence, args_.row(kv_head(), row), channel);
        continue;
      }
      const unsigned slot = (blockIdx.y * gridDim.x + blockIdx.x) * args_.rows + row;
      if (channel == 0) args_.piece_sums[slot] = merged.total;
      *reinterpret_cast<float4*>(args_.piece_values + slot * args_.value_size + channel) =
          merged.values;
    }
  }

  const Arguments& args_;
  Shared& shared_;
  const Share& share_;
  const Keys keys_;
  Interval seen_[2];
  std::uint32_t queries_[kChannels / 16][1][4];
  OnlineSoftmax softmax_;
  Accumulator<kChannels> output_[1];
};

template <class T, int kChannels>
__global__ void __launch_bounds__(warps_for(kChannels) * kWarpSize)
    attend_pieces(const __grid_constant__ Arguments args) {
  using Piece = PieceAttention<T, kChannels>;
  extern __shared__ __align__(1024) uint4 decode_stages[];
  ptx::follow_previous_kernel();

  const auto piece = static_cast<int>(blockIdx.y);
  Share share{piece, {piece, piece + 1}};
  if (args.cutting.target > 0) {
    share = args.cutting.find([&](int /*sequence*/, int last) { return last >= piece; });
    if (share.sequence < 0) return;
  }
  Piece(args, *reinterpret_cast<typename Piece::Shared*>(decode_stages), share).run();
}

}  // namespace kops::cuda::decode
