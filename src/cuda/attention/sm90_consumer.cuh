// A consumer warpgroup of the Hopper attention kernel: 64 queries against one key block after
// another.
//
// Each step starts the next block's scores and the last block's weighted values, and takes the new
// softmax while the second product runs. Warpgroups start their products in turns, so that one's
// softmax also runs under another's products. With two query slots, the stream of steps carries on
// across tiles.
#pragma once

#include <bit>

#include "cuda/attention/sm90_scores.cuh"
#include "cuda/attention/sm90_shared.cuh"
#include "cuda/attention/sm90_terms.cuh"
#include "cuda/ptx/barriers.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/tile/warpgroup_products.cuh"

namespace kops::cuda::sm90 {

template <class T, Tiling kTiling>
class Consumer {
 public:
  /// `warp` counts the consumer warps only.
  __device__ Consumer(Shared<T, kTiling>& shared, const Arguments& args, int warp)
      : shared_(shared), args_(args), warp_(warp) {}

  __device__ __forceinline__ void run() {
    if (warpgroup() == kTiling.consumers() - 1) pass_turn();  // to the first
    while (has_work(tile_)) {
      start_tile();
      while (true) {
        while (block_ > first_block_) {
          step_to_next_block();
        }
        if (kTiling.query_stages == 1 || !has_work(tile_ + 1)) break;
        step_to_next_tile();
      }
      finish_tile();
    }
  }

 private:
  static constexpr int kTurnBarriers = 1;
  static constexpr int kOwnBarriers = kTurnBarriers + kTiling.consumers();

  // ---- The steps

  __device__ __forceinline__ void start_tile() {
    enter_tile();
    wait_for_turn();
    start_scores();
    pass_turn();
    finish_scores<0>();
    weigh_scores();
    weights_.round_from(scores_);
  }

  __device__ __forceinline__ void step_to_next_block() {
    --block_;
    start_both_products();
    has_output_ = true;
    finish_scores<1>();
    const Correction correction = weigh_scores();
    finish_output();
    correction.apply(output_);
    weights_.round_from(scores_);
  }

  __device__ __forceinline__ void step_to_next_tile() {
    ++tile_;
    shared_.q_ring.wait_until_full(tile_);
    start_both_products();
    float factors[2];
    close_rows(tile_ - 1, factors);
    enter_tile();
    finish_scores<1>();
    weigh_scores();
    finish_output();
    weights_.round_from(scores_);
    write_output(tile_ - 1, factors);
  }

  __device__ __forceinline__ void finish_tile() {
    wait_for_turn();
    start_output();
    pass_turn();
    float factors[2];
    close_rows(tile_, factors);
    finish_output();
    write_output(tile_++, factors);
  }

  // ---- Tiles

  __device__ __forceinline__ bool has_work(unsigned tile) {
    return shared_.await_work(tile).q_count > 0;
  }

  [[nodiscard]] __device__ const Work& work(unsigned tile) const {
    return shared_.work[shared_.work_ring.slot(tile)];
  }

  __device__ __forceinline__ void enter_tile() {
    const Work& tile = work(tile_);
    block_ = tile.blocks.end - 1;
    first_block_ = tile.blocks.begin;
    const int position = tile.position + first_row();
    unmasked_ =
        args_.window.unmasked_blocks({position, position + kWarpRows}, tile.keys, kTiling.keys);
    softmax_ = {};
    has_output_ = false;
    if constexpr (kTiling.scored()) terms(block_).prefetch();
    shared_.q_ring.wait_until_full(tile_);
  }

  /// Writes lse, and gives what turns the sums of weighted values into the result.
  __device__ __forceinline__ void close_rows(unsigned index, float (&factors)[2]) const {
    const Work& tile = work(index);
    const Strided<3>& lse = args_.problem.lse;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const RowTotal total = total_of(softmax_.partial(half, args_.scale), tile.sink);
      factors[half] = total.factor;
      if constexpr (kTiling.scored()) factors[half] *= args_.terms.survivor_scale;
      const int row = first_row() + row_in_warp(half);
      if (lse && row >= kTiling.queries - tile.q_count && lane_column() == 0) {
        *lse.template typed_at<float>(tile.q_entry, tile.head, tile.q_origin + row) = total.lse;
      }
    }
  }

  /// Through this warp's rows of the query slot, which turns fragments into whole 16-byte stores.
  __device__ __forceinline__ void write_output(unsigned index, const float (&factors)[2]) {
    auto& staging = shared_.q[shared_.q_ring.slot(index)];
    // The warpgroup must be done with its queries. Taking a turn has shown that already.
    if (!kTiling.takes_turns()) ptx::barrier_wait(kOwnBarriers + warpgroup(), kWarpgroupSize);
    store_scaled(staging, first_row(), output_, factors);
    // TMA writes the slot next. Fencing here, and not after the stores, does not wait for them.
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
    __syncwarp();

    // Rounded up to divide a warp. The spare lanes lie past value_size, and so store nothing.
    constexpr int kChunks = std::bit_ceil(unsigned{kTiling.channels / Vector<T>::kSize});
    constexpr int kRowsAtOnce = kWarpSize / kChunks;
    const Work& tile = work(index);
    const Strided<4>& out = args_.problem.out;
    const int lane = ptx::anchored(lane_index());
    const int chunk = lane % kChunks;
    const int row = first_row() + lane / kChunks;
    const int channel = chunk * Vector<T>::kSize;
    const int skipped = kTiling.queries - (channel < args_.problem.value_size ? tile.q_count : 0);
    T* target = out.template typed_at<T>(tile.q_entry, tile.q_origin + row, tile.head) + channel;
#pragma unroll
    for (int i = 0; i < kWarpRows; i += kRowsAtOnce) {
      if (row + i >= skipped) *reinterpret_cast<uint4*>(target) = staging.chunk(row + i, chunk);
      target += kRowsAtOnce * out.stride[1];
    }

    __syncwarp();
    shared_.q_ring.release(index);
    shared_.work_ring.release(index);
  }

  // ---- Products

  __device__ __forceinline__ void start_both_products() {
    wait_for_turn();
    start_scores();
    start_output();
    pass_turn();
  }

  __device__ __forceinline__ void start_scores() {
    shared_.k_ring.wait_until_full(keys_seen_);
    int row = warpgroup() * kWarpgroupRows;
    // Hoisted out of the loop, a descriptor for every 16 channels would not fit the registers.
    if constexpr (kTiling.scored() && kTiling.channels > 128) {
      row = ptx::uniform(ptx::anchored(row));
    }
    start_product_transposed(scores_, shared_.q[shared_.q_ring.slot(tile_)], row,
                             shared_.k[shared_.k_ring.slot(keys_seen_)]);
  }

  template <int kYounger>
  __device__ __forceinline__ void finish_scores() {
    finish_product<kYounger>(scores_);
    shared_.k_ring.release(keys_seen_++);
  }

  __device__ __forceinline__ void start_output() {
    shared_.v_ring.wait_until_full(values_seen_);
    start_product(output_, weights_, shared_.v[shared_.v_ring.slot(values_seen_)], has_output_);
  }

  __device__ __forceinline__ void finish_output() {
    // This passes at once, but its loop ends a basic block. Within one, ptxas hoists the wait for
    // the product above the exponentials that are meant to overlap it.
    shared_.v_ring.wait_until_full(values_seen_);
    finish_product<0>(output_);
    shared_.v_ring.release(values_seen_++);
  }

  // ---- Scores

  [[nodiscard]] __device__ __forceinline__ BlockTerms<T, kTiling.keys> terms(int block) const {
    const HeadTerms& head = shared_.terms.heads[shared_.work_ring.slot(tile_)];
    return {args_, head, head.query + first_row(), block * kTiling.keys - work(tile_).keys.begin,
            shared_.terms.buffers[warp_]};
  }

  [[nodiscard]] __device__ bool has_alibi() const {
    return kTiling.variant == Variant::alibi || (kTiling.scored() && args_.problem.alibi_slopes);
  }

  __device__ __forceinline__ Correction weigh_scores() {
    if constexpr (kTiling.scored()) {
      terms(block_).apply(scores_);
      if (block_ > first_block_) terms(block_ - 1).prefetch();
    }
    const int key = block_ * kTiling.keys + lane_column();
    const auto distance = [&] { return work(tile_).position + first_row() + row_in_warp(0) - key; };
    float offsets[2] = {-0.0F, -0.0F};  // the zero whose addition compiles to nothing
    if (has_alibi()) add_alibi(scores_, offsets, work(tile_).slope, distance(), args_.window);
    if (!unmasked_.contains(block_)) {
      mask_scores(scores_, distance(), work(tile_).keys.begin - key, args_.window);
    }
    const Correction correction = softmax_.absorb(scores_, offsets, args_.scale);
    if constexpr (kTiling.scored()) terms(block_).drop(scores_);
    scores_.pin();  // or the exponentials would sink below the wait that follows
    return correction;
  }

  // ---- Turns

  __device__ __forceinline__ void wait_for_turn() const {
    if (!kTiling.takes_turns()) return;
    ptx::barrier_wait(kTurnBarriers + warpgroup(), 2 * kWarpgroupSize);
  }

  __device__ __forceinline__ void pass_turn() const {
    if (!kTiling.takes_turns()) return;
    const int next = warpgroup() + 1 == kTiling.consumers() ? 0 : warpgroup() + 1;
    ptx::barrier_arrive(kTurnBarriers + next, 2 * kWarpgroupSize);
  }

  [[nodiscard]] __device__ int warpgroup() const { return warp_ / kWarpgroupWarps; }
  /// Of this warp, within the tile.
  [[nodiscard]] __device__ int first_row() const { return warp_ * kWarpRows; }

  Shared<T, kTiling>& shared_;
  const Arguments& args_;
  const int warp_;

  unsigned tile_ = 0, keys_seen_ = 0, values_seen_ = 0;
  /// The block whose weights are in weights_, or on their way. Blocks are walked downwards.
  int block_ = 0;
  int first_block_ = 0;
  Interval unmasked_;
  /// Whether output_ holds sums of this tile yet.
  bool has_output_ = false;

  OnlineSoftmax softmax_;
  // Not zeroed: first products overwrite them, and a memset would move them to local memory.
  Accumulator<kTiling.keys> scores_;
  Fragments<T, kTiling.keys> weights_;
  Accumulator<kTiling.channels> output_;
};

}  // namespace kops::cuda::sm90
