// The Hopper matmul's loads: one thread streams the panels of `a` into the ring, and one those of
// `b`. The two blocks of a cluster need the same `b`, and each loads half of its lines for both.
#pragma once

#include "cuda/matmul/sm90_schedule.cuh"
#include "cuda/matmul/sm90_shared.cuh"
#include "cuda/ptx/tma.cuh"

namespace kops::cuda::gemm {

constexpr int kProducers = 2;

template <InputKind kKind, Tiling kTiling>
class Producer {
 public:
  __device__ Producer(const Arguments& args, bool of_a)
      : args_(args),
        input_(of_a ? args.a : args.b),
        of_a_(of_a),
        panels_((of_a ? kTiling.rows : kTiling.columns) / kPanelSide),
        first_line_(of_a ? 0 : rank_in_cluster(args.schedule) * input_.box_lines) {}

  __device__ __forceinline__ void run(Shared<kTiling>& shared) const {
    constexpr std::uint16_t kBothBlocks = 0b11;
    const bool clustered = args_.schedule.cluster > 1;
    const int offset = ((of_a_ ? 0 : kTiling.rows) + first_line_) * kBoxRowBytes;
    unsigned item = 0;
    for_each_tile<kTiling>(args_.schedule, [&](const Tile& tile, int /*count*/) {
#pragma unroll 1
      for (int step = 0; step < args_.steps; ++step, ++item) {
        std::byte* target = reinterpret_cast<std::byte*>(shared.stage(item)) + offset;
        std::uint64_t* barrier = shared.ring.claim(item, panels_ * sizeof(Panel));
        for_each_box(tile, step, [&](int4 corner) {
          clustered && !of_a_ ? ptx::multicast_box(target, input_.map, corner, barrier, kBothBlocks)
                              : ptx::load_box(target, input_.map, corner, barrier);
          target += sizeof(Panel);
        });
      }
    });
    if (clustered) shared.ring.drain(item);
  }

  /// Asks L2 for the first tile's first steps, shared out among the tiles that need the same ones.
  /// L2 stays coherent, so this need not wait for the previous kernel.
  __device__ __forceinline__ void prefetch() const {
    const Schedule& schedule = args_.schedule;
    const Tile tile = tile_of<kTiling>(schedule, first_patch(schedule));
    const int sharers = of_a_ ? schedule.patch_columns : schedule.patch_rows;
    int step = of_a_ ? ceil_div(tile.column, kTiling.columns)
                     : ceil_div(tile.row, kTiling.rows) / schedule.cluster;
#pragma unroll 1
    for (; step < args_.prefetched_steps; step += sharers) {
      for_each_box(tile, step, [&](int4 corner) { ptx::prefetch_box(input_.map, corner); });
    }
  }

 private:
  /// Lines that run along K make one box, and others a box for each panel.
  template <class Function>
  __device__ __forceinline__ void for_each_box(const Tile& tile, int step,
                                               const Function& function) const {
    constexpr int kStepDepth = kBoxRowBytes / (kKind == InputKind::half ? 2 : 1);
    const bool along_depth = kKind != InputKind::half || input_.along_depth;
    const int side = of_a_ ? tile.row : tile.column;
    const int depth = step * kStepDepth;
    int4 corner{along_depth ? depth : side, (along_depth ? side : depth) + first_line_,
                input_.has_inner_batches ? tile.inner_batch : 0,
                input_.has_outer_batches ? tile.outer_batch : 0};
    int boxes = along_depth ? 1 : panels_;
#pragma unroll 1
    do {
      function(corner);
      corner.x += kPanelSide;
    } while (--boxes > 0);
  }

  const Arguments& args_;
  const Input& input_;
  bool of_a_;
  int panels_;
  int first_line_;
};

}  // namespace kops::cuda::gemm
