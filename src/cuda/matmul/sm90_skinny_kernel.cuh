// The skinny kernel's roles, and the sum of a cluster's partial results. See sm90_skinny.cu.
#pragma once

#include "cuda/matmul/sm90_skinny_pipeline.cuh"
#include "cuda/ptx/barriers.cuh"
#include "cuda/ptx/cluster.cuh"
#include "cuda/ptx/early_start.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/ptx/tma.cuh"

namespace kops::cuda::skinny {

/// The quad at this block's address `own` in block `rank` of the cluster. Unless `wanted`, it reads
/// nothing and gives any bits.
template <class Sum>
__device__ __forceinline__ Quad<Sum> read_from_block(std::uint32_t own, int rank, bool wanted) {
  uint4 bits;
  asm volatile(
      "{ .reg .pred wanted; .reg .b32 remote; setp.ne.b32 wanted, %6, 0;\n"
      "mapa.shared::cluster.u32 remote, %4, %5;\n"
      "@wanted ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [remote]; }"
      : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
      : "r"(own), "r"(rank), "r"(int{wanted})
      : "memory");
  Quad<Sum> quad;
  std::memcpy(&quad, &bits, sizeof(quad));
  return quad;
}

/// A block's sums in shared memory, with rows and columns as `out` has them, as one thread sees
/// them. The cluster's warps take the quads in turn, so a thread keeps to one column of them.
template <class Sum, int kNarrow>
class SumTile {
 public:
  __device__ SumTile(std::byte* shared, const Arguments& args, const Work& work, int cluster_warp)
      : args_(args), sums_(reinterpret_cast<Sum*>(shared + kBarrierBytes)) {
    const int wide_width = args.groups * kPanelLines;
    const int width = args.wide_rows ? kNarrow : wide_width;
    const int log2_width = __ffs(width) - 1;
    const int index = (cluster_warp * kWarpSize + lane_index()) * kQuad;
    const int lines = min(args.wide.lines - work.first_line, wide_width);
    pitch_ = width + kSumPadding;
    row_ = index >> log2_width;
    column_ = index & (width - 1);
    row_step_ = (args.splits * args.groups * kWarpgroupSize * kQuad) >> log2_width;
    columns_ = (args.wide_rows ? args.narrow.lines : lines) - column_;
    rows_ = columns_ > 0 ? (args.wide_rows ? lines : args.narrow.lines) - row_ : 0;
  }

  __device__ __forceinline__ void take(const Consumer<Sum, kNarrow>& consumer) const {
    if (args_.wide_rows) {
      consumer.store(sums_, kNarrow + kSumPadding, 1);
    } else {
      consumer.store(sums_, 1, pitch_);
    }
  }

  /// Replaces this thread's quads, which no other thread reads, with their sums over the cluster.
  __device__ __forceinline__ void add_splits() const {
    static_assert(kSplitCounts == std::array{1, 2, 3, 4, 6, 8});
    switch (args_.splits) {
      case 2: return add_splits<2>();
      case 3: return add_splits<3>();
      case 4: return add_splits<4>();
      case 6: return add_splits<6>();
      default: return add_splits<8>();
    }
  }

  [[nodiscard]] __device__ __forceinline__ ColumnTerms load_terms(const Work& work) const {
    writer(work).prefetch_rows(rows_, row_step_);
    return writer(work).load_columns();
  }

  __device__ __forceinline__ void finish(const Work& work, const ColumnTerms& terms) const {
    writer(work).write(terms, own(0), pitch_, rows_, row_step_);
  }

 private:
  [[nodiscard]] __device__ __forceinline__ QuadWriter writer(const Work& work) const {
    BatchOffsets batch = args_.batch_strides;
    batch[MatmulProblem::kOut] *= work.batch;
    batch[MatmulProblem::kBias] *= work.batch;
    return {args_.epilogue, batch, row_ + (args_.wide_rows ? work.first_line : 0),
            column_ + (args_.wide_rows ? 0 : work.first_line), columns_};
  }

  [[nodiscard]] __device__ Sum* own(int round) const {
    return sums_ + (row_ + round * row_step_) * pitch_ + column_;
  }

  /// All loads start before the first sum, which always takes the blocks in the same order.
  template <int kSplits>
  __device__ __forceinline__ void add_splits() const {
    constexpr int kRounds = ceil_div(Consumer<Sum, kNarrow>::kValues / kQuad, kSplits);
    Quad<Sum> parts[kRounds * kSplits];
#pragma unroll
    for (int i = 0; i < kRounds * kSplits; ++i) {
      const int round = i / kSplits;
      parts[i] = read_from_block<Sum>(ptx::shared_address(own(round)), i % kSplits,
                                      round * row_step_ < rows_);
    }
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      Quad<Sum> sum = parts[round * kSplits];
#pragma unroll
      for (int split = 1; split < kSplits; ++split) {
        for_quad([&](int e) { sum[e] += parts[round * kSplits + split][e]; });
      }
      if (round * row_step_ < rows_) *reinterpret_cast<Quad<Sum>*>(own(round)) = sum;
    }
  }

  const Arguments& args_;
  Sum* sums_;
  int pitch_, row_, column_, row_step_;
  /// How many exist from this thread's first on.
  int rows_, columns_;
};

template <int kNarrow>
__device__ __forceinline__ void produce(const Stages<kNarrow>& stages, const Arguments& args,
                                        const Work& work, bool wide) {
  const Producer producer(args, work, wide);
  if (wide || work.first_line == 0) producer.prefetch(min(work.steps, args.early_steps));
  ptx::wait_for_previous_kernel();
  producer.load(stages, work.steps);
  // Any sooner, the next kernel's prefetches would compete with this one's loads.
  ptx::let_next_kernel_start();
}

constexpr unsigned block_threads(int groups) {
  return groups * kWarpgroupSize + kProducerWarps * kWarpSize;
}

/// Grid: [tiles x splits, batches], in clusters of `splits`. The producers' warps come last.
template <class Sum, int kNarrow>
__global__ void __launch_bounds__(block_threads(kMaxGroups), 2)
    multiply_skinny(const __grid_constant__ Arguments args) {
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  // Made opaque, or the loops would derive the address anew at every step.
  auto* shared = static_cast<std::byte*>(
      __cvta_shared_to_generic(ptx::uniform(ptx::shared_address(shared_bytes))));
  const Stages<kNarrow> stages(shared, args);
  const int warp = warp_index();
  const int consumer_warps = args.groups * kWarpgroupWarps;
  const int split = static_cast<int>(__clusterRelativeBlockRank());
  const Work work{.batch = static_cast<int>(blockIdx.y),
                  .first_line = static_cast<int>(__clusterIdx().x) * args.groups * kPanelLines,
                  .first_step = split * args.steps + min(split, args.longer_splits),
                  .steps = args.steps + (split < args.longer_splits ? 1 : 0)};

  if (threadIdx.x == 0) {
    ptx::prefetch_map(args.wide_map);
    ptx::prefetch_map(args.narrow_map);
    stages.ring().initialise(consumer_warps, kProducerWarps);
    ::cuda::ptx::fence_proxy_async(::cuda::ptx::space_shared);
  }
  __syncthreads();

  if (warp >= consumer_warps) {
    if (ptx::is_elected()) produce(stages, args, work, warp == consumer_warps);
    return;
  }

  const SumTile<Sum, kNarrow> tile(shared, args, work, warp * args.splits + split);
  const auto meet_consumers = [&] { ptx::barrier_wait(1, consumer_warps * kWarpSize); };
  Consumer<Sum, kNarrow> consumer(stages, warp / kWarpgroupWarps, work.steps);
  ptx::wait_for_previous_kernel();
  // Later, these loads would queue behind the next kernel's prefetches.
  const ColumnTerms terms = tile.load_terms(work);
  consumer.multiply(args.wide, args.narrow);
  // The sums take the place of the stages, which other warps may still be reading.
  meet_consumers();
  tile.take(consumer);

  if (args.splits > 1) {
    ptx::offer_shared_memory();
    ptx::wait_for_cluster();
    tile.add_splits();
    // A block's shared memory must outlast its peers' reads.
    ptx::offer_shared_memory();
  } else {
    meet_consumers();
  }
  tile.finish(work, terms);
  if (args.splits > 1) ptx::wait_for_cluster();
}

}  // namespace kops::cuda::skinny
