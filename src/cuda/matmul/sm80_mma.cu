// Matmul with mma.sync and cp.async, for any GPU from Ampere on, with the whole epilogue fused.
//
// Tiling: a block of 8 warps computes 128 x 128 results, 64 x 32 a warp, from three stages that are
// 128 bytes deep (96 KB). The sums then pass through shared memory, so that rows of `out` are
// written in order. Tiles are walked in bands of 8 rows, whose inputs stay in L2.
//
// Limits: f16 and bf16 in any order, and int8 that is contiguous along K; a and b aligned to 16
// bytes, in their strides too.
#include "core/kernel.hpp"
#include "cuda/matmul/quad_epilogue.cuh"
#include "cuda/matmul/sm80_panels.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/mma.cuh"

namespace kops::cuda {
namespace mma_matmul {
namespace {

constexpr int kStages = 3;
constexpr int kBandRows = 8;
/// A warp's results, in fragments of 16 lines.
constexpr int kLeftFragments = 4;
constexpr int kRightFragments = 2;
constexpr int kWarpColumns = 16 * kRightFragments;
constexpr int kSlices = kStepBytes / 32;
/// The padding spreads a warp's rows over the banks.
constexpr int kSumPitch = kTile + 8;
constexpr std::int64_t kMaxDepth = std::int64_t{1} << 29;

struct Stage {
  Panel a, b;
};

constexpr std::size_t kSharedBytes = kStages * sizeof(Stage);
static_assert(kSharedBytes <= 99 * 1024 && kTile * kSumPitch * sizeof(float) <= kSharedBytes);

// Only Hopper has the shared memory for a second block, which is worth halving the registers.
#if __CUDA_ARCH__ >= 900
constexpr int kResidentBlocks = 2;
#else
constexpr int kResidentBlocks = 1;
#endif

struct Arguments {
  Factor a, b;
  int depth, steps;
  int tile_rows, tile_columns;
  QuadEpilogue epilogue;
  LoopNest<MatmulProblem::kOperands> batches;
};

struct Tile {
  BatchOffsets batch;
  std::int64_t first_row, first_column;
};

__device__ Tile own_tile(const Arguments& args) {
  const unsigned tiles = args.tile_rows * args.tile_columns;
  const unsigned band_tiles = min(kBandRows, args.tile_rows) * args.tile_columns;
  const unsigned band_start = blockIdx.x % tiles / band_tiles * kBandRows;
  const unsigned in_band = blockIdx.x % tiles % band_tiles;
  const unsigned band_rows = min(args.tile_rows - band_start, unsigned{kBandRows});
  return {args.batches.offsets(blockIdx.x / tiles),
          std::int64_t{band_start + in_band % band_rows} * kTile,
          std::int64_t{in_band / band_rows} * kTile};
}

/// d[16, 8] += a b, 32 bytes deep.
template <class T, class Sum>
__device__ __forceinline__ void multiply_fragments(Sum* d, const std::uint32_t (&a)[4],
                                                   std::uint32_t b_low, std::uint32_t b_high) {
  if constexpr (std::is_same_v<T, std::int8_t>) {
    ptx::mma_int8(d, a, b_low, b_high);
  } else {
    ptx::mma<T>(d, a, b_low, b_high);
  }
}

/// A warp's part of a tile.
template <class T, class Sum>
class WarpSums {
 public:
  __device__ WarpSums() {
#pragma unroll
    for (int i = 0; i < kLeftFragments * kValues; ++i) {
      sums_[i / kValues][i % kValues] = 0;
    }
  }

  template <bool kAAlongDepth, bool kBAlongDepth>
  __device__ __forceinline__ void multiply(Stage* stages, const Arguments& args, const Tile& tile) {
    PanelLoader<kAAlongDepth> a(args.a, tile.batch[MatmulProblem::kA], tile.first_row, args.depth);
    PanelLoader<kBAlongDepth> b(args.b, tile.batch[MatmulProblem::kB], tile.first_column,
                                args.depth);
    const FragmentReader<kAAlongDepth, true> left(first_row());
    const FragmentReader<kBAlongDepth, false> right(first_column());

    int filling = 0;
#pragma unroll 1
    for (int step = 1 - kStages; step < args.steps; ++step) {
      // After the barrier, this step's stage is whole, and the previous step's is free.
      ptx::wait_for_copies<kStages - 2>();
      __syncthreads();
      if (step + kStages - 1 < args.steps) {
        a.start_next(stages[filling].a);
        b.start_next(stages[filling].b);
      }
      ptx::commit_copies();
      filling = filling + 1 == kStages ? 0 : filling + 1;
      if (step >= 0) multiply_stage(stages[filling], left, right);
    }
  }

  __device__ __forceinline__ void store(Sum* tile) const {
    Sum* own = tile + (first_row() + row_in_warp(0)) * kSumPitch + first_column() + lane_column();
#pragma unroll
    for (int f = 0; f < kLeftFragments; ++f) {
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        own[(16 * f + i / 2 % 2 * 8) * kSumPitch + i / 4 * 8 + i % 2] = sums_[f][i];
      }
    }
  }

 private:
  static constexpr int kValues = kWarpColumns / 2;
  static constexpr int kWarpsAcross = kTile / kWarpColumns;

  __device__ static int warp() { return static_cast<int>(threadIdx.x / kWarpSize); }
  __device__ static int first_row() { return warp() / kWarpsAcross * 16 * kLeftFragments; }
  __device__ static int first_column() { return warp() % kWarpsAcross * kWarpColumns; }

  template <class Left, class Right>
  __device__ __forceinline__ void multiply_stage(const Stage& stage, const Left& left,
                                                 const Right& right) {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      std::uint32_t b[kRightFragments][4];
#pragma unroll
      for (int n = 0; n < kRightFragments; ++n) {
        right.read(b[n], stage.b, n, slice);
      }
#pragma unroll
      for (int f = 0; f < kLeftFragments; ++f) {
        std::uint32_t a[4];
        left.read(a, stage.a, f, slice);
#pragma unroll
        for (int n = 0; n < kRightFragments; ++n) {
          multiply_fragments<T>(&sums_[f][8 * n], a, b[n][0], b[n][1]);
          multiply_fragments<T>(&sums_[f][8 * n + 4], a, b[n][2], b[n][3]);
        }
      }
    }
  }

  Sum sums_[kLeftFragments][kValues];
};

template <class T, class Sum>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    multiply_tiles(const __grid_constant__ Arguments args) {
  extern __shared__ __align__(1024) std::byte shared[];
  auto* stages = reinterpret_cast<Stage*>(shared);
  auto* sums = reinterpret_cast<Sum*>(shared);
  const Tile tile = own_tile(args);

  WarpSums<T, Sum> own;
  if (sizeof(T) == 1 || (args.a.along_depth && args.b.along_depth)) {
    own.template multiply<true, true>(stages, args, tile);
  } else if (args.a.along_depth) {
    own.template multiply<true, false>(stages, args, tile);
  } else if (args.b.along_depth) {
    own.template multiply<false, true>(stages, args, tile);
  } else {
    own.template multiply<false, false>(stages, args, tile);
  }
  __syncthreads();
  own.store(sums);
  __syncthreads();

  const int row = static_cast<int>(threadIdx.x / kWarpSize);
  const int column = lane_index() * kQuad;
  const int columns = lines_in_tile(args.b, tile.first_column) - column;
  if (columns <= 0) return;
  const QuadWriter writer(args.epilogue, tile.batch, tile.first_row + row,
                          tile.first_column + column, columns);
  writer.write(writer.load_columns(), &sums[row * kSumPitch + column], kSumPitch,
               lines_in_tile(args.a, tile.first_row) - row, kThreads / kWarpSize);
}

std::int64_t tiles_along(std::int64_t extent) {
  return ceil_div<std::int64_t>(extent, kTile);
}

std::int64_t blocks_of(const MatmulProblem& problem) {
  return tiles_along(problem.m) * tiles_along(problem.n) * problem.batches.count;
}

const char* reject(const MatmulProblem& problem, const Device& /*device*/) {
  const DType dtype = problem.a.dtype;
  if (!is_half(dtype) && dtype != DType::i8) return "it takes f16, bf16 and int8";
  if (problem.k == 0) return "K is 0";
  if (problem.k > kMaxDepth) return "K is over 2^29";
  if (blocks_of(problem) > kMaxBlocks) return "there are 2^31 tiles or more";
  if (const char* reason = factor_objection(problem)) return reason;
  return epilogue_objection(problem);
}

template <class T, class Sum = float>
void launch_tiles(const Arguments& args, const Grid& grid, const Device& device) {
  launch_with_shared<multiply_tiles<T, Sum>, kSharedBytes>(grid, device, args);
}

void run(const MatmulProblem& original, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  const MatmulProblem problem = with_row_major_result(original);
  const int depth = static_cast<int>(problem.k);
  const Arguments args{.a = factor_of(problem, MatmulProblem::kA),
                       .b = factor_of(problem, MatmulProblem::kB),
                       .depth = depth,
                       .steps = ceil_div(depth * size_of(problem.a.dtype), kStepBytes),
                       .tile_rows = static_cast<int>(tiles_along(problem.m)),
                       .tile_columns = static_cast<int>(tiles_along(problem.n)),
                       .epilogue = QuadEpilogue(problem),
                       .batches = problem.batches};
  const Grid grid{blocks_of(problem), kThreads};
  switch (problem.a.dtype) {
    case DType::f16: return launch_tiles<__half>(args, grid, device);
    case DType::bf16: return launch_tiles<__nv_bfloat16>(args, grid, device);
    default: return launch_tiles<std::int8_t, int>(args, grid, device);
  }
}

}  // namespace
}  // namespace mma_matmul

extern const Kernel<MatmulProblem> kMatmulSm80Mma{
    .name = "sm80_mma", .reject = mma_matmul::reject, .launch = mma_matmul::run};

}  // namespace kops::cuda
