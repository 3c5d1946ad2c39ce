// out = sparse @ dense on tensor cores: the main loop that both kernels share.
//
// Shapes: any layout and block size; each operand row-major or column-major.
//
// Tiling: a tile is a group of eight strips (core/layout_plan.hpp) times 64 to 256 columns, so a
// dense row is loaded once for all the lines of a group that need it. Blocks stay on their SMs
// and take tile after tile. A scheduler warp reads the plan, four loader warps gather each step's
// operands into a ring of stages, and eight consumer warps multiply them. The ring runs on between
// tiles, so the next tile loads while one is stored.
//
// Limits: lines that are whole, aligned 16-byte vectors. A line is never split, so a product takes
// at least as long as its longest one.
#pragma once

#include "cuda/sparse/dsd_consumer.cuh"
#include "cuda/sparse/dsd_loader.cuh"
#include "cuda/sparse/dsd_scheduler.cuh"

namespace kops::cuda::dsd {

/// The scheduler has a whole warpgroup, since registers change hands only between those.
constexpr int kThreads = kConsumerWarps * kWarpSize + kLoaderThreads + ptx::kWarpgroupSize;

/// `Products` says how the consumers multiply:
///   Element, kColumns               the type, and the width of a tile
///   kWarpStrips, kWarpColumns       how much of a tile a warp sums
///   first_member(), first_column()  where that lies
///   kTeam                           how many members skip a slot together
///   kMaxResident                    how many blocks may have to share an SM
///   add()                           adds a stage's products to a warp's sums
template <class Products>
__global__ void __launch_bounds__(kThreads, Products::kMaxResident)
    multiply(const __grid_constant__ Arguments args) {
  using T = typename Products::Element;
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<SharedHeader*>(shared_bytes);

  if (threadIdx.x < SharedHeader::kMaxTasks) {
    shared.task_barriers[threadIdx.x].initialise(kWarpSize + 1, kConsumerWarps);
  }
  if (threadIdx.x < SharedHeader::kMaxStages) {
    shared.stage_barriers[threadIdx.x].initialise(kLoaderThreads, kConsumerWarps);
  }
  __syncthreads();

  // Sums that fill a thread's even share of the registers need some of the other warps'.
  constexpr bool kBorrows = Products::kWarpStrips * Products::kWarpColumns > 128;
  constexpr int kSchedulerWarp = kConsumerWarps + kLoaderThreads / kWarpSize;
  const int warp = ptx::uniform(static_cast<int>(threadIdx.x) / kWarpSize);
  if (warp < kConsumerWarps) {
    if constexpr (kBorrows) ptx::grow_registers<168>();
    ptx::follow_previous_kernel();
    Consumer<Products>(shared, args, warp).run();
    return;
  }
  if constexpr (kBorrows) ptx::shrink_registers<88>();
  if (warp < kSchedulerWarp) {
    ptx::follow_previous_kernel();
    Loader<T, Products::kColumns, Products::kTeam>(shared, args, threadIdx.x % kLoaderThreads)
        .run();
  } else if (warp == kSchedulerWarp) {
    Scheduler<T, Products::kColumns>(shared, args).run();
  }
  // Their last arrivals must not outlive them.
  ptx::commit_copies();
  ptx::wait_for_copies<0>();
}

/// With as many stages as the GPU has room for.
template <class Products>
void launch_products(Arguments args, const Config& config, const Device& device) {
  constexpr int kHeaderBytes = sizeof(SharedHeader);
  constexpr int kStageBytes = sizeof(Stage<typename Products::Element, Products::kColumns>);
  const int limit = device.info().shared_bytes;
  const auto resident = static_cast<int>(config.knobs[kResident]);
  const int room = shared_bytes_each(limit, resident);
  args.stages = std::min((room - kHeaderBytes) / kStageBytes, SharedHeader::kMaxStages);
  const Grid grid{
      .blocks = std::min(args.order.tiles, resident * device.info().processors),
      .threads = kThreads,
      .shared_bytes = static_cast<std::size_t>(kHeaderBytes + args.stages * kStageBytes),
      .early_start = true};
  raise_limit<multiply<Products>, cudaFuncAttributeMaxDynamicSharedMemorySize>(limit);
  launch(multiply<Products>, grid, device, args);
}

}  // namespace kops::cuda::dsd
