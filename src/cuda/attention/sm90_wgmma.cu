// Attention forward on Hopper's tensor cores: wgmma fed by TMA, warp-specialised and persistent.
//
// Shapes: f16 or bf16; head sizes that are multiples of 8, padded to those in kTilings; whole,
// padded or packed sequences; every option but pages.
//
// Tiling: one block on each SM takes tiles of 128 or 192 queries of one head. A producer warpgroup
// (sm90_producer.cuh) streams key and value blocks to 2 or 3 consumers (sm90_consumer.cuh).
//
// Limits: a positive scale; contiguous, 16-byte aligned rows of q, k, v and out.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/kernel.hpp"
#include "core/text.hpp"
#include "cuda/attention/eligibility.cuh"
#include "cuda/attention/padding.hpp"
#include "cuda/attention/score_terms.cuh"
#include "cuda/attention/sm90_plan.cuh"
#include "cuda/tile/row_map.hpp"

namespace kops::cuda {
namespace sm90 {
namespace {

const char* reject(const AttentionProblem& problem, const Device& /*device*/) {
  if (const char* reason = reject_layout(problem)) return reason;
  if (const char* reason = reject_for_tensor_cores(problem)) return reason;
  if (problem.page_table) return "it takes no paged keys";
  if (!is_moderate(problem.scale)) return "it takes scales from 2^-30 to 2^30";
  const MappedInputs inputs(problem);
  return reject_row_maps({inputs.q, inputs.k, inputs.v});
}

enum Knob : std::uint8_t { kTilingIndex, kDynamic };

bool has_equal_tiles(const AttentionProblem& problem) {
  return problem.queries.uniform() && problem.keys.uniform() &&
         problem.window_right == AttentionProblem::kUnbounded;
}

/// The indices of the tilings that serve a problem with the fewest channels and simplest variant.
std::vector<std::int64_t> fitting_tilings(const AttentionProblem& problem) {
  Variant needed = problem.alibi_slopes ? Variant::alibi : Variant::plain;
  if (has_rare_terms(problem)) needed = Variant::scored;
  const std::int64_t size = std::max(problem.head_size, problem.value_size);

  std::vector<std::int64_t> found;
  std::pair best{std::numeric_limits<int>::max(), Variant::scored};
  for (std::int64_t index = 0; index < std::ssize(kTilings); ++index) {
    const std::pair kind{kTilings[index].channels, kTilings[index].variant};
    if (kind.first < size || kind.second < needed || kind > best) continue;
    if (kind < best) found.clear();
    best = kind;
    found.push_back(index);
  }
  return found;
}

int typical_length(const Sequences& side, std::int64_t batch) {
  const std::int64_t length = side.packed ? ceil_div(side.rows, batch) : side.expected_length;
  return static_cast<int>(clamp_to<std::int64_t>(length, 1, kMaxRows));
}

/// How long the busiest SM works, in steps of 128 queries against one key block. Padding counts.
double estimate_steps(const AttentionProblem& problem, const Tiling& tiling, const Device& device) {
  constexpr int kSampledTiles = 64;
  constexpr int kStepsBetweenTiles = 1;
  constexpr double kStepOfThreeConsumers = 1.25;  // measured at 64 channels

  const int q_length = typical_length(problem.queries, problem.batch);
  const Interval keys = padded_rows(typical_length(problem.keys, problem.batch), tiling.keys);
  const int first = static_cast<int>(problem.first_position(q_length, keys.size())) + keys.begin;
  const int ranks = ceil_div(q_length, tiling.queries);
  const int samples = std::min(ranks, kSampledTiles);

  double shortest = kInfinity<double>;
  double longest = 0;
  double mean = 0;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const int end = q_length - static_cast<int>(sample * ranks / samples) * tiling.queries;
    const Interval positions{first + std::max(end - tiling.queries, 0), first + end};
    const double steps =
        window_of(problem).touched_blocks(positions, keys, tiling.keys).size() + kStepsBetweenTiles;
    shortest = std::min(shortest, steps);
    longest = std::max(longest, steps);
    mean += steps / samples;
  }
  const double waves =
      static_cast<double>(problem.batch * problem.heads) * ranks / device.info().processors;
  const double steps = std::max({longest, waves * mean, std::ceil(waves) * shortest});
  return tiling.consumers() == 3 ? steps * kStepOfThreeConsumers : steps;
}

/// Claiming tiles evens out unequal ones, but costs a launch that resets the counter. A fixed
/// schedule balances causal tiles well, and sequences of unknown lengths badly.
bool prefers_claiming(const AttentionProblem& problem, double steps) {
  if (has_equal_tiles(problem)) return false;
  const bool known_lengths = problem.queries.uniform() && problem.keys.uniform();
  return steps >= (known_lengths ? 64 : 16);
}

std::vector<Config> configs(const AttentionProblem& problem, const Device& device) {
  const auto steps = [&](std::int64_t index) {
    return estimate_steps(problem, kTilings[index], device);
  };
  std::vector<std::int64_t> indices = fitting_tilings(problem);
  std::ranges::sort(indices, {},
                    [&](std::int64_t index) { return std::pair(steps(index), index); });

  std::vector<Config> found;
  for (const std::int64_t index : indices) {
    const std::string name = concat(kTilings[index].queries, "x", kTilings[index].keys);
    Config fixed{name + "-fixed", {index, 0}};
    Config dynamic{name + "-dynamic", {index, 1}, sizeof(int)};
    if (prefers_claiming(problem, steps(index))) std::swap(fixed, dynamic);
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

/// What multiplies q.k, or its tanh under a softcap.
double score_factor(const AttentionProblem& problem) {
  return problem.softcap != 0 ? problem.softcap : problem.scale;
}

bool differs_by_head_only(const Strided<4>& term) {
  return term && term.stride[0] == 0 && term.stride[1] != 0 && term.stride[2] != 0;
}

TermPlan plan_terms(const AttentionProblem& problem, const Tiling& tiling) {
  const auto bytes = [&](const Strided<4>& term) {
    return term ? staged_rows(term) * staged_pitch(tiling.keys, size_of(term.dtype)) : 0;
  };
  const bool both_fit = bytes(problem.bias) + bytes(problem.mask) <= staging_bytes(tiling.keys);
  return {
      .has_softcap = problem.softcap != 0,
      .into_cap = static_cast<float>(problem.scale / score_factor(problem)),
      .before_bias = static_cast<float>(score_factor(problem)),
      .survivor_scale = static_cast<float>(problem.dropout.survivor_scale),
      .mask_offset = both_fit ? bytes(problem.bias) : 0,
      .mask_follows_bias = !both_fit,
      .heads_outermost = problem.queries.uniform() &&
                         (differs_by_head_only(problem.bias) || differs_by_head_only(problem.mask)),
  };
}

/// Unlike a memset, this lets the attention kernel start early. That one waits only for this, so
/// this must wait for the kernel before it, which may also still be using the workspace.
__global__ void reset_counter(int* counter) {
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  *counter = 0;
}

void run(const AttentionProblem& problem, const Config& config, std::byte* workspace,
         const Device& device) {
  const std::int64_t index = config.knobs[kTilingIndex];
  const Tiling& tiling = kTilings[index];
  const bool dynamic = config.knobs[kDynamic] != 0;
  const MappedInputs inputs(problem);
  const double softmax_scale = problem.bias ? 1 : score_factor(problem);
  const Arguments args{
      .q_map = make_row_map(inputs.q, tiling.queries),
      .k_map = make_row_map(inputs.k, tiling.keys),
      .v_map = make_row_map(inputs.v, tiling.keys),
      .problem = problem,
      .scale = SoftmaxScale(softmax_scale),
      .inverse_scale = static_cast<float>(1 / softmax_scale),
      .window = window_of(problem),
      .group_size = head_group_size(problem, device),
      .claimed = dynamic ? reinterpret_cast<int*>(workspace) : nullptr,
      .terms = plan_terms(problem, tiling),
  };

  fill_padded_rows(problem, device);
  if (dynamic) launch(reset_counter, {.threads = 1, .early_start = true}, device, args.claimed);
  const Grid grid{.blocks = std::min<std::int64_t>(
                      max_tiles(problem.queries, problem.batch, problem.heads, tiling.queries),
                      device.info().processors),
                  .threads = {},
                  .early_start = true};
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
