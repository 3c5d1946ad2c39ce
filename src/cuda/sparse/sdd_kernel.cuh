// The main loop of the tensor-core SDD kernels, over a `Products` class that multiplies panels.
//
// A thread block computes one piece (sdd_piece.cuh), tile by tile. Each chunk of the sum brings the
// tile's panels through a ring of cp.async stages, which runs on from one tile into the next. When
// the whole sum fits in the ring, as attention's does, the rows of `a` are loaded once and stay.
//
// Products has its Element and kTiling, `sums`, an Accumulator for each of a warp's strips, and:
//   publish()    makes this thread's finished copies visible to the products, before a barrier;
//   multiply()   adds a chunk to the sums, and calls `refill` once, when that costs least.
#pragma once

#include <utility>

#include "cuda/sparse/sdd_panel.cuh"
#include "cuda/sparse/sdd_parts.cuh"
#include "cuda/sparse/sdd_piece.cuh"
#include "cuda/sparse/sdd_writer.cuh"

namespace kops::cuda::sdd {

template <class T, Tiling kTiling>
struct Shared {
  PieceLists lists;
  Panel<T> b[kTiling.stages][kTiling.steps()];
  Staging<T> staging[kTiling.threads() / kWarpSize];
  /// Last, since a launch leaves out the stages that a short sum does not use.
  Panel<T> a[kTiling.stages][kTiling.row_panels()];
};

/// What one warp multiplies next.
template <class T>
struct Chunk {
  /// The warpgroup's panels.
  Panel<T>* a;
  /// All of the tile's.
  Panel<T>* b;
  /// Of the tile's steps.
  const std::uint32_t* masks;
  /// The warp's first strip. Its others follow four apart.
  int member;
  /// Whether the sums start with this chunk.
  bool first;
};

template <int kStages>
__device__ __forceinline__ int next_stage(int stage) {
  return stage == kStages - 1 ? 0 : stage + 1;
}

/// Walks the piece's chunks ahead of the products.
template <class T, Tiling kTiling>
class Feeder {
 public:
  __device__ __forceinline__ Feeder(Shared<T, kTiling>& shared, const Arguments& args,
                                    const Piece& piece, int warpgroup)
      : shared_(shared),
        args_(args),
        a_(args.a, piece.batch, piece.head),
        b_(args.b, piece.batch, piece.head),
        warpgroup_(warpgroup),
        step_count_(piece.step_count),
        first_chunk_(static_cast<int>(blockIdx.y) * args.part_chunks),
        chunks_(min(args.part_chunks, ceil_div(args.k, Panel<T>::kDepth) - first_chunk_)) {}

  /// In this block's part of the sum.
  [[nodiscard]] __device__ __forceinline__ int chunks() const { return chunks_; }

  [[nodiscard]] __device__ __forceinline__ bool keeps_a() const {
    return chunks_ <= kTiling.stages;
  }

  /// Commits one group of copies, which past the end is empty.
  __device__ __forceinline__ void start_chunk() {
    if (step_ < step_count_) {
      if (step_ == 0 || !keeps_a()) start_panels(a_, shared_.a[stage_], shared_.lists.members);
      start_panels(b_, shared_.b[stage_], shared_.lists.strips + step_ * Step::kSlots);
    }
    ptx::commit_copies();
    stage_ = next_stage<kTiling.stages>(stage_);
    if (++chunk_ == chunks_) {
      chunk_ = 0;
      step_ += kTiling.steps();
    }
  }

 private:
  template <int kPanels>
  __device__ __forceinline__ void start_panels(const PanelLoader<T>& loader,
                                               Panel<T> (&panels)[kPanels], const int* strips) {
#pragma unroll
    for (int first = 0; first < kPanels; first += kTiling.warpgroups) {
      const int panel = first + warpgroup_;
      if (kPanels % kTiling.warpgroups != 0 && panel >= kPanels) break;
      loader.start(panels[panel], strips + panel * Step::kSlots, first_chunk_ + chunk_, args_.k);
    }
  }

  Shared<T, kTiling>& shared_;
  const Arguments& args_;
  PanelLoader<T> a_, b_;
  int warpgroup_, step_count_, first_chunk_, chunks_;
  int step_ = 0, chunk_ = 0, stage_ = 0;
};

template <class Products>
__global__ void __launch_bounds__(Products::kTiling.threads(), Products::kTiling.blocks)
    multiply_piece(const __grid_constant__ Arguments args) {
  using T = typename Products::Element;
  constexpr Tiling kTiling = Products::kTiling;
  static_assert(sizeof(Shared<T, kTiling>) == kTiling.shared_bytes(sizeof(T), kTiling.stages));
  extern __shared__ __align__(1024) std::byte shared_bytes[];
  auto& shared = *reinterpret_cast<Shared<T, kTiling>*>(shared_bytes);

  // No kernel writes the plan, so it can be read while the previous one drains.
  const Piece piece = find_piece(args);
  const int step_count = ptx::uniform(piece.step_count);
  if (step_count <= 0) return;
  shared.lists.fill(args.grouping, piece);

  const int warp = ptx::uniform(static_cast<int>(threadIdx.x) / kWarpSize);
  const int warpgroup = kTiling.warpgroups == 1 ? 0 : warp / Step::kSlots;
  const int first_panel = warpgroup * kTiling.own_panels();
  const int member = first_panel * Step::kSlots + warp % Step::kSlots;
  Feeder<T, kTiling> feeder(shared, args, piece, warpgroup);
  __syncthreads();
  ptx::follow_previous_kernel();
#pragma unroll 1
  for (int stage = 1; stage < kTiling.stages; ++stage) {
    feeder.start_chunk();
  }
  Writer<T, kTiling.own_panels()> writer(args, piece, member);

  int stage = 0;
  for (int step = 0; step < step_count; step += kTiling.steps()) {
    const std::uint32_t* masks = shared.lists.masks + step;
    Products products;
    int chunk = 0;
    do {
      ptx::wait_for_copies<kTiling.stages - 2>();
      Products::publish();
      __syncthreads();  // this stage is whole, and the one before it is free
      Panel<T>* a = shared.a[feeder.keeps_a() ? chunk : stage] + first_panel;
      products.multiply(args, {a, shared.b[stage], masks, member, chunk == 0},
                        [&] { feeder.start_chunk(); });
      stage = next_stage<kTiling.stages>(stage);
    } while (++chunk < feeder.chunks());

#pragma unroll
    for (int panel = 0; panel < kTiling.own_panels(); ++panel) {
#pragma unroll
      for (int i = 0; i < kTiling.steps(); ++i) {
        const int own_member = member + panel * Step::kSlots;
        const unsigned slots = ptx::uniform(slots_of(masks[i], own_member));
        const float* values = products.sums[panel].values + i * kStepValues;
        if (slots == 0) continue;
        if (args.parts == nullptr) {
          writer.write(panel, shared.staging[warp], slots, values);
        } else {
          store_part(find_part(args, blockIdx.y, kTiling.steps(), i, own_member), values);
        }
      }
    }
  }
}

template <class Products>
void launch_products(const Arguments& args, const Grid& grid, const Device& device) {
  constexpr auto kKernel = multiply_piece<Products>;
  raise_limit<kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize>(device.info().shared_bytes);
  launch(kKernel, grid, device, args);
}

/// For Products<T, index>, one of `kCount` tilings.
template <template <class, std::size_t> class Products, class T, std::size_t kCount>
KernelLauncher launcher_of(std::size_t index) {
  return []<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::array<KernelLauncher, kCount>{launch_products<Products<T, kIndices>>...};
  }(std::make_index_sequence<kCount>{})[index];
}

}  // namespace kops::cuda::sdd
