// Attention forward on Hopper's tensor cores: wgmma fed by TMA, warp-specialised and persistent.
//
// Shapes: f16 or bf16; head sizes that are multiples of 8, padded to 64, 128 or 256; whole, padded
// or packed sequences; grouped heads; windows (causal is one); ALiBi; sinks; lse. Tiling: one block
// on each SM takes tiles of 128 or 192 queries of one head. A producer warpgroup
// (sm90_producer.cuh) streams key and value blocks to 2 or 3 consumers (sm90_consumer.cuh).
// Limits: no bias, mask, softcap or pages; a positive scale; contiguous, 16-byte aligned rows.
#include <bit>
#include <utility>

#include "core/kernel.hpp"
#include "core/text.hpp"
#include "cuda/attention/padding.hpp"
#include "cuda/attention/sm90_plan.cuh"
#include "cuda/tile/row_map.hpp"

namespace kops::cuda {
namespace sm90 {
namespace {

using Extents = std::array<std::int64_t, 4>;

Extents extents_of(const AttentionProblem& problem, const Sequences& side, std::int64_t heads,
                   std::int64_t channels) {
  return {side.packed ? 1 : problem.batch, side.rows, heads, channels};
}

struct Inputs {
  Extents q, k, v;

  explicit Inputs(const AttentionProblem& problem)
      : q(extents_of(problem, problem.queries, problem.heads, problem.head_size)),
        k(extents_of(problem, problem.keys, problem.kv_heads, problem.head_size)),
        v(extents_of(problem, problem.keys, problem.kv_heads, problem.value_size)) {}
};

const char* reject_options(const AttentionProblem& problem) {
  if (problem.bias || problem.mask) return "it takes no bias or mask";
  if (problem.dropout) return "it takes no dropout";
  if (problem.softcap != 0) return "it takes no softcap";
  if (problem.page_table) return "it takes no paged keys";
  const bool plain_scale = problem.scale >= 0x1p-30 && problem.scale <= 0x1p30;
  return plain_scale ? nullptr : "it takes scales from 2^-30 to 2^30";
}

const char* reject_sizes(const AttentionProblem& problem) {
  for (const std::int64_t size : {problem.head_size, problem.value_size}) {
    if (size == 0 || size > 256 || size % 8 != 0) return "it takes head sizes of 8, 16, ... 256";
  }
  if (problem.keys.rows == 0) return "there are no keys";
  return reject_large_indices(problem);
}

const char* reject(const AttentionProblem& problem, const Device& device) {
  if (device.info().compute_capability != 90) return "it needs a Hopper GPU";
  if (!is_half(problem.q.dtype)) return "it takes f16 and bf16";
  if (const char* reason = reject_options(problem)) return reason;
  if (const char* reason = reject_sizes(problem)) return reason;

  if (!has_vector_rows(problem.q, problem.head_size) ||
      !has_vector_rows(problem.k, problem.head_size) ||
      !has_vector_rows(problem.v, problem.value_size) ||
      !has_vector_rows(problem.out, problem.value_size)) {
    return "the rows of q, k, v and out must be contiguous and aligned to 16 bytes";
  }
  if (!is_aligned(problem.lse.data, sizeof(float))) return "lse is not aligned to its type";
  const Inputs extents(problem);
  const bool mappable = fits_row_map(problem.q, extents.q) && fits_row_map(problem.k, extents.k) &&
                        fits_row_map(problem.v, extents.v);
  return mappable ? nullptr : "a stride of q, k or v is zero, negative or too large for TMA";
}

enum Knob : std::uint8_t { kTilingIndex, kDynamic };

bool has_equal_tiles(const AttentionProblem& problem) {
  return problem.queries.uniform() && problem.keys.uniform() &&
         problem.window_right == AttentionProblem::kUnbounded;
}

std::vector<Config> configs(const AttentionProblem& problem, const Device& device) {
  const auto size = static_cast<std::uint64_t>(std::max(problem.head_size, problem.value_size));
  const auto channels = static_cast<int>(std::bit_ceil(std::max<std::uint64_t>(size, 64)));
  std::vector<Config> found;
  for (std::int64_t index = 0; index < std::ssize(kTilings); ++index) {
    const Tiling& tiling = kTilings[index];
    if (tiling.channels != channels) continue;
    const std::string name = concat(tiling.queries, "x", tiling.keys);
    Config fixed{name + "-fixed", {index, 0}};
    Config dynamic{name + "-dynamic", {index, 1}, sizeof(int)};
    // Claiming tiles evens out unequal ones, but costs a memset before the kernel.
    const bool many = max_tiles(problem.queries, problem.batch, problem.heads, tiling.queries) >
                      4 * device.info().processors;
    if (many && !has_equal_tiles(problem)) std::swap(fixed, dynamic);
    found.push_back(std::move(fixed));
    found.push_back(std::move(dynamic));
  }
  return found;
}

/// As many heads as keep their keys and values within half of L2, spread evenly over the groups.
int head_group_size(const AttentionProblem& problem, const Device& device) {
  const std::int64_t sharing = problem.heads / problem.kv_heads;
  if (has_equal_tiles(problem)) return static_cast<int>(sharing);  // then order balances nothing
  const std::int64_t head_bytes = std::max<std::int64_t>(problem.keys.expected_length, 1) *
                                  (problem.head_size + problem.value_size) *
                                  size_of(problem.k.dtype);
  const std::int64_t fitting = std::max<std::int64_t>(device.info().l2_bytes / 2 / head_bytes, 1);
  const std::int64_t kv_heads = problem.kv_heads * (problem.queries.uniform() ? problem.batch : 1);
  return static_cast<int>(sharing * ceil_div(kv_heads, ceil_div(kv_heads, fitting)));
}

void run(const AttentionProblem& problem, const Config& config, std::byte* workspace,
         const Device& device) {
  const std::int64_t index = config.knobs[kTilingIndex];
  const Tiling& tiling = kTilings[index];
  const bool dynamic = config.knobs[kDynamic] != 0;
  const Inputs extents(problem);
  const Arguments args{
      .q_map = make_row_map(problem.q, extents.q, tiling.queries),
      .k_map = make_row_map(problem.k, extents.k, tiling.keys),
      .v_map = make_row_map(problem.v, extents.v, tiling.keys),
      .problem = problem,
      .scale = SoftmaxScale(problem.scale),
      .inverse_scale = static_cast<float>(1 / problem.scale),
      .window = window_of(problem),
      .group_size = head_group_size(problem, device),
      .claimed = dynamic ? reinterpret_cast<int*>(workspace) : nullptr,
  };

  fill_padded_rows(problem, device);
  if (dynamic) device.zero(workspace, sizeof(int));
  const Grid grid{.blocks = std::min<std::int64_t>(
                      max_tiles(problem.queries, problem.batch, problem.heads, tiling.queries),
                      device.info().processors),
                  .threads = {},
                  .early_start = !dynamic};
  if (problem.q.dtype == DType::f16) {
    launch_attention<__half>(index, args, grid, device);
  } else {
    launch_attention<__nv_bfloat16>(index, args, grid, device);
  }
}

}  // namespace
}  // namespace sm90

extern const Kernel<AttentionProblem> kAttentionSm90Wgmma{
    .name = "sm90_wgmma", .reject = sm90::reject, .configs = sm90::configs, .launch = sm90::run};

}  // namespace kops::cuda
