// The warp that picks a block's tiles and turns their steps into tasks. Finding a piece takes up to
// four dependent loads from the plan, and running ahead keeps that latency from the loaders.
#pragma once

#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/early_start.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/sparse/dsd_shared.cuh"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda::dsd {

/// Lane 4 m + s looks after member m at slot s, like bit 4 m + s of a step's mask.
template <class T, int kColumns>
class Scheduler {
 public:
  __device__ Scheduler(SharedHeader& shared, const Arguments& args)
      : args_(args), tasks_(shared.task_ring(args.stages)) {}

  __device__ void run() {
    int index = static_cast<int>(blockIdx.x);
    Tile tile = find_tile(index);
    for (int round = 1; index < args_.order.tiles; ++round) {
      // These loads overlap, so a tile costs one trip to memory.
      const Steps steps = read_steps(tile, 0);
      const int first_entry = read_first_entry(tile);
      index = choose_tile(round);
      const Tile next = find_tile(min(index, args_.order.tiles - 1));
      describe(tile, steps, first_entry);
      tile = next;
    }
    Task& last = tasks_.wait_until_free();
    if (lane_ == 0) last.kind = Task::Kind::stop;
    publish();
  }

 private:
  static_assert(kMembers * Step::kSlots == kWarpSize);

  struct Tile {
    int batch, head, first_column;
    int first_step, step_count;
    /// This lane's member.
    int strip;
  };

  /// Up to 32 steps, one in each lane.
  struct Steps {
    Step step;
    std::uint32_t mask;
  };

  /// Blocks take turns forwards and backwards, which evens out tiles that come longest first.
  [[nodiscard]] __device__ int choose_tile(int round) const {
    const int blocks = static_cast<int>(gridDim.x);
    const int block = static_cast<int>(blockIdx.x);
    if (args_.claimed == nullptr || round < kFixedRounds) {
      return round * blocks + (round % 2 == 0 ? block : blocks - 1 - block);
    }
    // The plan never changes, so until here there was no need to wait.
    ptx::follow_previous_kernel();
    return kFixedRounds * blocks + ptx::uniform(lane_ == 0 ? atomicAdd(args_.claimed, 1) : 0);
  }

  [[nodiscard]] __device__ Tile find_tile(unsigned index) const {
    const TileOrder& order = args_.order;
    const unsigned long_tiles = order.long_groups * order.panels;
    const bool is_long = index < long_tiles;
    const unsigned groups = is_long ? order.long_groups : args_.grouping.count - order.long_groups;
    const unsigned in_pass = is_long ? index : index - long_tiles;

    const unsigned first_panel = in_pass / (groups * order.panels_together) * order.panels_together;
    const unsigned together = min(order.panels_together, order.panels - first_panel);
    const unsigned in_set = in_pass - first_panel * groups;
    const unsigned panel = first_panel + in_set % together;
    const int rank = static_cast<int>(in_set / together) + (is_long ? 0 : order.long_groups);

    const unsigned matrix = panel / order.panels_of_matrix;
    const int head = static_cast<int>(matrix % args_.heads);
    const Group& group = args_.grouping.group(head, rank);
    return {.batch = static_cast<int>(matrix / args_.heads),
            .head = head,
            .first_column = static_cast<int>(panel % order.panels_of_matrix) * kColumns,
            .first_step = group.first_step,
            .step_count = group.step_count,
            .strip = group.members[member_]};
  }

  /// Past the tile's end, the masks are empty.
  [[nodiscard]] __device__ Steps read_steps(const Tile& tile, int first) const {
    Steps steps{{{kNoStrip, kNoStrip, kNoStrip, kNoStrip}}, 0};
    if (first + lane_ < tile.step_count) {
      const int index = tile.first_step + first + lane_;
      steps = {args_.grouping.steps[index], args_.grouping.masks[index]};
    }
    return steps;
  }

  [[nodiscard]] __device__ int read_first_entry(const Tile& tile) const {
    return args_.lines.entries(tile.head, max(tile.strip, 0) >> args_.strip_shift).begin;
  }

  /// A tile without steps gets one empty task, which has its zeros stored.
  __device__ void describe(const Tile& tile, Steps steps, int first_entry) {
    const std::int64_t first_block = std::int64_t{tile.head} * args_.lines.repeated_blocks;
    const std::byte* sparse = matrix_of(args_.sparse, tile.batch, first_block);
    const std::byte* dense = panel_of(args_.dense, tile);
    std::byte* out = panel_of(args_.out, tile);
    const int count = max(tile.step_count, 1);

    // Strips ascend, so counting a member's bits walks along its line.
    unsigned passed = 0;
    for (int index = 0; index < count; ++index) {
      const int holder = index % kWarpSize;
      const std::uint32_t mask = __shfl_sync(kAllLanes, steps.mask, holder);
      const std::uint32_t own = mask >> (Step::kSlots * member_) & ((1U << Step::kSlots) - 1);
      const unsigned before = passed + __popc(own & ((1U << slot_) - 1));
      const int entry = first_entry + static_cast<int>(before >> args_.strip_shift);
      passed += __popc(own);

      Task& task = tasks_.wait_until_free();
      if (args_.lines.stored == nullptr) {
        task.blocks[slot_][member_] = entry;
      } else if ((mask >> lane_ & 1) != 0) {
        ptx::copy_async(&task.blocks[slot_][member_], &args_.lines.stored[entry]);
      }
      if (lane_ == holder) {
        task.step = steps.step;
        task.sparse = sparse;
        task.dense = dense;
        task.mask = mask;
        task.columns = min(args_.n - tile.first_column, kColumns);
        task.kind = index + 1 < count ? Task::Kind::inner : Task::Kind::ends_tile;
        task.out = out;
      }
      if (slot_ == 0) task.members[member_] = tile.strip;
      publish();
      if (holder == kWarpSize - 1) steps = read_steps(tile, index + 1);
    }
  }

  __device__ static std::byte* matrix_of(const Matrices& array, int batch, std::int64_t head) {
    return array.data + batch * array.batch_stride + head * array.head_stride;
  }

  __device__ static std::byte* panel_of(const Matrices& array, const Tile& tile) {
    return matrix_of(array, tile.batch, tile.head) + array.offset_of<T>(0, tile.first_column);
  }

  __device__ void publish() {
    tasks_.publish_copies();
    tasks_.publish_stores();
    tasks_.advance();
  }

  const Arguments& args_;
  RingCursor<Task> tasks_;
  int lane_ = lane_index();
  int member_ = lane_ / Step::kSlots;
  int slot_ = lane_ % Step::kSlots;
};

}  // namespace kops::cuda::dsd
