// The main loop of every block-sparse pass: it gathers each step's strips of two tensors into a
// ring with cp.async, and hands them to the pass. TMA has no gather, and would need a box for every
// strip. There is no producer warp either: several blocks share an SM, and cover for one another.
// What bounds these kernels is the number of instructions, so the loop is kept short.
#pragma once

#include "cuda/attention/gather_item.cuh"
#include "cuda/attention/gather_products.cuh"
#include "cuda/attention/gather_rows.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/registers.cuh"

namespace kops::cuda::gather {

/// Keys and values, or queries and the gradient of the result.
template <class T, int kChannels>
struct TilePair {
  SharedTile<T, kTileRows, kChannels> first, second;
};

/// load(stage, row) starts copying this warp's strip of a step, from `row` of the sequence on. That
/// may lie past its end.
template <Tiling kTiling, class Load>
class Sweep {
 public:
  /// Starts loading the first steps. Copies that were started earlier arrive with them.
  __device__ __forceinline__ Sweep(const Arguments& args, const Item<kTiling>& item, int warp,
                                   const Load& load)
      : grouping_(args.schedule.grouping),
        item_(item),
        warp_(warp),
        load_(load),
        steps_{ptx::uniform(item.steps.begin), ptx::uniform(item.steps.end)} {
    int rows[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      rows[i] = row_to_load(steps_.begin + i);
    }
    notes_ = read_notes(steps_.begin);
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      start_step(steps_.begin + i, i, rows[i]);
    }
  }

  /// Calls work(stage, visit, refill) for each step. It must call refill() once, best while its
  /// first product runs, and finish its products.
  template <class Work>
  __device__ __forceinline__ void run(const Work& work) {
    int spare = kAhead;
#pragma unroll 1
    for (int step = steps_.begin; step < steps_.end; ++step) {
      const int lane = (step - steps_.begin) & (kWarpSize - 1);
      if (lane == 0 && step != steps_.begin) notes_ = read_notes(step);
      const unsigned note = __shfl_sync(kAllLanes, notes_, lane);
      const int stage = spare == kAhead ? 0 : spare + 1;
      const auto refill = [&] {
        start_step(step + kAhead, spare, static_cast<int>(note >> kStripShift) * kStripRows);
      };

      ptx::wait_for_copies<kAhead - 1>();
      Product::publish_copies();
      __syncthreads();
      const Visit visit{step, note & Visit::kAllSlots, (note & kMasked) != 0};
      if (Product::kWarpsAlone && visit.slots == 0) {
        refill();
      } else {
        work(stage, visit, refill);
      }
      spare = stage;
    }
    ptx::wait_for_copies<0>();
    __syncthreads();
  }

 private:
  using Product = Products<kTiling.engine>;
  static constexpr int kAhead = kTiling.stages - 1;

  // A note holds all that a warp needs in one step: its slots, whether it is masked, and the strip
  // that it loads next. Each lane prepares that of one step in 32.
  static constexpr unsigned kMasked = 1U << Step::kSlots;
  static constexpr int kStripShift = Step::kSlots + 1;

  [[nodiscard]] __device__ __forceinline__ unsigned read_notes(int first_step) const {
    const int step = first_step + anchored_lane();
    const std::uint32_t mask = step < steps_.end ? __ldg(grouping_.masks + step) : 0;
    const unsigned slots = mask >> (Step::kSlots * warp_) & Visit::kAllSlots;
    const unsigned strip = static_cast<unsigned>(row_to_load(step + kAhead)) / kStripRows;
    return slots | (item_.unmasked.contains(step) ? 0 : kMasked) | strip << kStripShift;
  }

  [[nodiscard]] __device__ __forceinline__ int row_to_load(int step) const {
    return first_row_of(step < steps_.end ? __ldg(&grouping_.steps[step].strips[warp_]) : kNoStrip);
  }

  /// A group is committed even after the last step, so that waits can count groups.
  __device__ __forceinline__ void start_step(int step, int stage, int row) const {
    if (step < steps_.end) load_(stage, row);
    ptx::commit_copies();
  }

  const StripGroups& grouping_;
  const Item<kTiling>& item_;
  int warp_;
  const Load& load_;
  Interval steps_;
  unsigned notes_;
};

}  // namespace kops::cuda::gather
