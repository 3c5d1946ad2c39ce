// Attention backward on Hopper's tensor cores: wgmma fed by TMA, warp-specialised.
//
// Shapes: f16 or bf16; head sizes that are multiples of 8, padded to 64, 96, 128 or 256; every
// option.
//
// Tiling: a block owns 128 keys of one key head (64 at 256 channels), and streams the queries of
// the heads that share it. dk and dv stay in registers, and dq is added into f32 sums in the
// workspace. When key tiles alone would leave SMs idle, a key head's query heads are dealt out to
// several blocks.
//
// Limits: contiguous, 16-byte aligned rows.
#include "core/kernel.hpp"
#include "core/text.hpp"
#include "cuda/attention/backward_extras.hpp"
#include "cuda/attention/eligibility.cuh"
#include "cuda/attention/score_terms.cuh"
#include "cuda/attention/sm90_backward_plan.cuh"
#include "cuda/tile/row_map.hpp"

namespace kops::cuda {
namespace sm90::backward {
namespace {

std::size_t tiling_index(const AttentionProblem& problem) {
  const std::int64_t size = std::max(problem.head_size, problem.value_size);
  const bool scored = has_rare_terms(problem) || problem.alibi_slopes;
  const auto holds = [&](const Tiling& tiling) {
    return tiling.scored == scored && tiling.channels >= size;
  };
  return std::find_if(kTilings.begin(), kTilings.end(), holds) - kTilings.begin();
}

RowTensor mapped_dout(const AttentionBackwardProblem& problem) {
  const AttentionProblem& forward = problem.forward;
  return {problem.dout, forward.queries, forward.batch, forward.heads, forward.value_size};
}

const char* reject(const AttentionBackwardProblem& problem, const Device& /*device*/) {
  if (const char* reason = reject_layout(problem.forward)) return reason;
  if (const char* reason = reject_for_tensor_cores(problem)) return reason;
  const MappedInputs inputs(problem.forward);
  return reject_row_maps({inputs.q, inputs.k, inputs.v, mapped_dout(problem)});
}

/// Where things lie in the workspace.
struct Workspace {
  BackwardRows rows;
  RowSums dk_parts, dv_parts;
  std::byte* turns = nullptr;
  std::size_t turns_size = 0, size = 0;

  /// `memory` may be null, to learn the size.
  Workspace(const AttentionBackwardProblem& problem, std::int64_t parts, std::byte* memory)
      : rows(problem.forward, memory), size(rows.bytes()) {
    const AttentionProblem& forward = problem.forward;
    const auto rest = [&] { return memory == nullptr ? nullptr : memory + size; };
    if (parts > 1) {
      const RowIndex keys(forward.keys, forward.batch, forward.kv_heads);
      dk_parts = {rest(), keys, forward.head_size};
      size += parts * dk_parts.bytes();
      dv_parts = {rest(), keys, forward.value_size};
      size += parts * dv_parts.bytes();
    }
    if (problem.deterministic) {
      turns = rest();
      turns_size = rows.dq.slabs * rows.dq.index.count * sizeof(int);
      size += turns_size;
    }
  }
};

/// In steps of one block. A causal mask makes the longest block twice the mean.
double estimated_time(const AttentionProblem& problem, std::int64_t parts, const Device& device) {
  constexpr double kBlockOverhead = 3;
  constexpr double kPartOverhead = 3;
  const Tiling& tiling = kTilings[tiling_index(problem)];
  const auto tiles = [](const Sequences& side, std::int64_t rows) {
    return ceil_div(side.expected_length, rows);
  };
  const auto blocks = static_cast<double>(problem.batch * problem.kv_heads * parts *
                                          tiles(problem.keys, tiling.keys));
  const auto longest = static_cast<double>(ceil_div(problem.heads / problem.kv_heads, parts) *
                                           tiles(problem.queries, tiling.queries));
  const double overhead = kBlockOverhead + (parts > 1 ? kPartOverhead : 0);
  const double waves = blocks / device.info().processors;
  if (problem.window_right == AttentionProblem::kUnbounded)
    return std::ceil(waves) * (longest + overhead);
  return std::max(longest + overhead, waves * (longest / 2 + overhead));
}

std::vector<Config> configs(const AttentionBackwardProblem& problem, const Device& device) {
  constexpr std::int64_t kMaxParts = 16;
  constexpr std::size_t kMaxConfigs = 3;
  const AttentionProblem& forward = problem.forward;
  const std::int64_t sharing = forward.heads / forward.kv_heads;
  std::vector<std::pair<double, std::int64_t>> ranked;
  for (std::int64_t parts = 1; parts <= std::min(sharing, kMaxParts); ++parts) {
    // Only a count that shortens the longest part is of use.
    if (parts > 1 && ceil_div(sharing, parts) == ceil_div(sharing, parts - 1)) continue;
    ranked.emplace_back(estimated_time(forward, parts, device), parts);
  }
  std::sort(ranked.begin(), ranked.end());
  ranked.resize(std::min(ranked.size(), kMaxConfigs));

  std::vector<Config> found;
  found.reserve(ranked.size());
  for (const auto& [time, parts] : ranked) {
    found.push_back({concat("parts", parts), {parts}, Workspace(problem, parts, nullptr).size});
  }
  return found;
}

/// Heads whose q, dout and dq sums fit half of L2; and enough of them that the longest tiles of the
/// last group do not start late.
int head_group_size(const AttentionProblem& problem, std::int64_t parts, const Tiling& tiling,
                    const Device& device) {
  if (problem.window_right == AttentionProblem::kUnbounded) return 1;  // tiles are equal
  const std::int64_t row_bytes =
      2 * (problem.head_size + problem.value_size) + 4 * problem.head_size;
  const std::int64_t fitting =
      device.info().l2_bytes / 2 / (problem.queries.expected_length * row_bytes);
  const auto tiles = ceil_div<std::int64_t>(problem.keys.expected_length, tiling.keys);
  const std::int64_t size =
      std::max(fitting, ceil_div<std::int64_t>(2 * device.info().processors, tiles));
  const std::int64_t heads =
      problem.kv_heads * parts * (problem.keys.uniform() ? problem.batch : 1);
  return static_cast<int>(ceil_div(heads, std::max<std::int64_t>(heads / size, 1)));
}

void run(const AttentionBackwardProblem& problem, const Config& config, std::byte* memory,
         const Device& device) {
  const AttentionProblem& forward = problem.forward;
  const std::size_t index = tiling_index(forward);
  const Tiling& tiling = kTilings[index];
  const auto parts = static_cast<int>(config.knobs[0]);
  const Workspace workspace(problem, parts, memory);
  const MappedInputs inputs(forward);
  const Arguments args{
      .q_map = make_row_map(inputs.q, tiling.queries),
      .k_map = make_row_map(inputs.k, tiling.keys),
      .v_map = make_row_map(inputs.v, tiling.keys),
      .dout_map = make_row_map(mapped_dout(problem), tiling.queries),
      .problem = problem,
      .rows = workspace.rows,
      .to_log2 = static_cast<float>(forward.scale * ptx::kLog2E),
      .window = window_of(forward),
      .group_size = head_group_size(forward, parts, tiling, device),
      .parts = parts,
      .dk_parts = workspace.dk_parts,
      .dv_parts = workspace.dv_parts,
      .turns = reinterpret_cast<int*>(workspace.turns),
  };

  write_sink_and_padding_gradients(problem, device);
  write_bias_gradient(problem, device);
  if (problem.deterministic) device.zero(workspace.turns, workspace.turns_size);
  prepare_backward_rows(problem, workspace.rows, device);
  const Grid grid{
      .blocks = max_tiles(forward.keys, forward.batch, forward.kv_heads * parts, tiling.keys),
      .threads = {},
      .early_start = true};
  (forward.q.dtype == DType::f16 ? launch_backward<__half>
                                 : launch_backward<__nv_bfloat16>)(index, args, grid, device);
  finish_backward_rows(problem, workspace.rows, device);
  if (parts == 1) return;
  const auto survivor_scale = static_cast<float>(forward.dropout.survivor_scale);
  round_row_sums(
      {workspace.dk_parts, parts, static_cast<float>(forward.scale), problem.dk, forward.head_size},
      forward.keys, forward.batch, device);
  round_row_sums({workspace.dv_parts, parts, survivor_scale, problem.dv, forward.value_size},
                 forward.keys, forward.batch, device);
}

}  // namespace
}  // namespace sm90::backward

extern const Kernel<AttentionBackwardProblem> kAttentionBackwardSm90Wgmma{
    .name = "sm90_wgmma",
    .reject = sm90::backward::reject,
    .configs = sm90::backward::configs,
    .launch = sm90::backward::run};

}  // namespace kops::cuda
