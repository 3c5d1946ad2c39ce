// Matmul with at most 64 rows or 64 columns on Hopper, at the speed of reading the wide factor.
//
// Tiling: whether it is a or b, the wide factor is wgmma's left operand, 64 lines a warpgroup and
// one or two warpgroups a block. The narrow factor is the right one, as 16, 32 or 64 lines. TMA
// streams both through a ring, in steps of 128 bytes along K.
//
// When the tiles are too few for the SMs, a cluster of up to 8 blocks shares out K. The blocks add
// their unrounded sums through each other's shared memory, in a fixed order, so there is one launch
// and no workspace. The whole epilogue is fused.
//
// A block starts while the previous kernel drains, and asks L2 for its first steps meanwhile.
//
// Limits: f16 and bf16 in any order; tf32 with a or b contiguous along K; int8 and fp8 with both.
// a and b are aligned to 16 bytes, in their strides too. One batch axis, of up to 65535.
#include "cuda/matmul/sm90_skinny_kernel.cuh"
#include "cuda/tile/tensor_map.hpp"

namespace kops::cuda {
namespace skinny {
namespace {

constexpr std::int64_t kMaxExtent = std::int64_t{1} << 30;
constexpr std::int64_t kMaxBatches = 65535;
constexpr std::int64_t kPitchLimit = std::int64_t{1} << 40;

std::int64_t runs_of(const Factor& factor, const Shape& shape) {
  return factor.along_depth ? factor.lines : shape.problem.k;
}

bool is_mappable(const Factor& factor, const Shape& shape) {
  const std::int64_t batch_bytes = shape.batch_bytes(factor);
  return (runs_of(factor, shape) == 1 || (factor.pitch > 0 && factor.pitch < kPitchLimit)) &&
         batch_bytes >= 0 && batch_bytes < kPitchLimit;
}

Side side_of(const Factor& factor, const Shape& shape, int tile) {
  const int elements = kStepBytes / size_of(factor.dtype);
  const int lines = static_cast<int>(factor.lines);
  // TMA is slow to zero the lines that do not exist. Stale ones only reach sums that nobody reads.
  const int wanted = std::min(tile, lines);
  // Across the lines, a box is whole chunks wide, and its rows keep their swizzled 128 bytes.
  const int in_chunks = round_up(wanted, kVectorBytes / size_of(factor.dtype));
  const int box_lines = factor.along_depth ? wanted : std::min(elements, in_chunks);
  return {.dtype = factor.dtype,
          .along_depth = factor.along_depth,
          .batched = shape.batch_bytes(factor) != 0,
          .lines = lines,
          .step_depth = elements,
          .loaded_lines = round_up(wanted, box_lines),
          .box_lines = box_lines};
}

CUtensorMapDataType map_type(DType dtype) {
  // TMA rounds f32 to tf32, where the tensor core would truncate it.
  if (dtype == DType::f32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  return is_half(dtype) ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

CUtensorMap map_of(const Factor& factor, const Shape& shape, const Side& side) {
  const auto count = [](std::int64_t value) { return static_cast<cuuint64_t>(value); };
  // An axis of one entry may claim any legal pitch.
  const auto pitch = [&](std::int64_t bytes) { return count(bytes == 0 ? kVectorBytes : bytes); };
  const std::array sizes{count(factor.along_depth ? shape.problem.k : factor.lines),
                         count(runs_of(factor, shape)),
                         count(side.batched ? shape.problem.batches.count : 1)};
  const std::array pitches{pitch(factor.pitch), pitch(shape.batch_bytes(factor))};
  std::array<cuuint32_t, 3> box{static_cast<cuuint32_t>(side.step_depth),
                                static_cast<cuuint32_t>(side.box_lines), 1};
  if (!factor.along_depth) std::swap(box[0], box[1]);
  return encode_tensor_map(map_type(factor.dtype), factor.data, sizes, pitches, box);
}

const char* reject(const MatmulProblem& problem, const Device& device) {
  const DType dtype = problem.a.dtype;
  if (std::min(problem.m, problem.n) > kPanelLines) return "both M and N are over 64";
  if (dtype == DType::f64 || (dtype == DType::f32 && !problem.tf32)) {
    return "it takes f16, bf16, tf32, int8 and fp8";
  }
  if (problem.k == 0) return "K is 0";
  if (std::max({problem.m, problem.n, problem.k}) > kMaxExtent) return "a size is over 2^30";
  if (problem.batches.rank > 1) return "the batch axes do not share one stride";
  if (problem.batches.count > kMaxBatches) return "more than 65535 batches";
  if (const char* reason = factor_objection(problem)) return reason;
  if (const char* reason = quad_epilogue_objection(problem)) return reason;

  const Shape shape(problem);
  if (!is_mappable(shape.wide, shape) || !is_mappable(shape.narrow, shape)) {
    return "a stride is zero, negative or too large for TMA";
  }
  if (dtype == DType::f32 && !shape.wide.along_depth && !shape.narrow.along_depth) {
    return "with tf32, a or b must be contiguous along K";
  }
  return poor_fit(shape, device);
}

std::vector<Config> configs(const MatmulProblem& problem, const Device& device) {
  constexpr std::size_t kOffered = 6;
  std::vector<Config> found;
  for (const Tiling& tiling : tilings_for(Shape(problem), device)) {
    if (found.size() < kOffered) found.push_back(tiling.config());
  }
  return found;
}

std::optional<Config> restore(const MatmulProblem& problem, std::string_view name,
                              const Device& device) {
  for (const Tiling& tiling : tilings_for(Shape(problem), device)) {
    if (Config config = tiling.config(); config.name == name) return config;
  }
  return std::nullopt;
}

template <class Sum, int kNarrow>
void launch_kernel(const Arguments& args, const Grid& grid, const Device& device) {
  constexpr auto kKernel = multiply_skinny<Sum, kNarrow>;
  raise_limit<kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize>(kHopperSharedBytes);
  launch(kKernel, grid, device, args);
}

template <class Sum>
void launch_narrow(int narrow, const Arguments& args, const Grid& grid, const Device& device) {
  switch (narrow) {
    case 16: return launch_kernel<Sum, 16>(args, grid, device);
    case 32: return launch_kernel<Sum, 32>(args, grid, device);
    default: return launch_kernel<Sum, kPanelLines>(args, grid, device);
  }
}

void run(const MatmulProblem& problem, const Config& config, std::byte* /*workspace*/,
         const Device& device) {
  const Shape shape(problem);
  const Tiling tiling = Tiling::of(config);
  const Side wide = side_of(shape.wide, shape, tiling.wide_tile());
  const Side narrow = side_of(shape.narrow, shape, shape.narrow_tile());
  const Arguments args{.wide_map = map_of(shape.wide, shape, wide),
                       .narrow_map = map_of(shape.narrow, shape, narrow),
                       .wide = wide,
                       .narrow = narrow,
                       .groups = tiling.groups,
                       .splits = tiling.splits,
                       .stages = tiling.stages(shape),
                       .early_steps = tiling.early_steps(shape),
                       .steps = shape.steps() / tiling.splits,
                       .longer_splits = shape.steps() % tiling.splits,
                       .wide_rows = shape.wide_rows,
                       .batch_strides = shape.problem.batches.stride[0],
                       .epilogue = QuadEpilogue(shape.problem)};
  const Grid grid{.blocks = tiling.blocks(shape),
                  .threads = block_threads(tiling.groups),
                  .shared_bytes = static_cast<std::size_t>(tiling.shared_bytes(shape)),
                  .cluster = tiling.splits,
                  .early_start = true,
                  .block_rows = static_cast<int>(problem.batches.count)};
  if (problem.a.dtype == DType::i8) {
    launch_narrow<int>(shape.narrow_tile(), args, grid, device);
  } else {
    launch_narrow<float>(shape.narrow_tile(), args, grid, device);
  }
}

}  // namespace
}  // namespace skinny

extern const Kernel<MatmulProblem> kMatmulSm90Skinny{.name = "sm90_skinny",
                                                     .reject = skinny::reject,
                                                     .configs = skinny::configs,
                                                     .launch = skinny::run,
                                                     .restore = skinny::restore};

}  // namespace kops::cuda
