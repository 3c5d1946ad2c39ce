// Attention backward with mma.sync and cp.async, for Ampere and every later GPU.
//
// Shapes: f16 or bf16; head sizes that are multiples of 8, padded to 64, 96, 128, 192 or 256; every
// option and batch form.
//
// Tiling: a block owns 32 to 128 keys of one key head, holds their dK and dV in registers, and adds
// to dQ's f32 sums by atomics (sm80_backward_block.cuh). For the same bits on every run, the blocks
// add in the order of their keys.
//
// Limits: contiguous, 16-byte rows.
#include <utility>

#include "core/kernel.hpp"
#include "core/text.hpp"
#include "cuda/attention/backward_extras.hpp"
#include "cuda/attention/eligibility.cuh"
#include "cuda/attention/score_terms.cuh"
#include "cuda/attention/sm80_backward_plan.cuh"

namespace kops::cuda {
namespace sm80_backward {
namespace {

const char* reject(const AttentionBackwardProblem& problem, const Device& /*device*/) {
  if (const char* reason = reject_layout(problem.forward)) return reason;
  return reject_for_tensor_cores(problem);
}

template <std::size_t... kIndices>
int shared_bytes(std::int64_t tiling, int stages, std::index_sequence<kIndices...> /*tilings*/) {
  return std::array{Shared<__half, kTilings[kIndices]>::bytes(stages)...}[tiling];
}

/// Arguments::claimed and, after it, Arguments::turns.
std::size_t counter_bytes(const BackwardRows& rows) {
  return (1 + rows.dq.index.count * kRowTurns) * sizeof(int);
}

enum Knob : std::uint8_t { kTilingIndex, kStages };

std::vector<Config> configs(const AttentionBackwardProblem& problem, const Device& device) {
  const AttentionProblem& forward = problem.forward;
  const bool scored = has_rare_terms(forward) || forward.alibi_slopes;
  const std::int64_t size = std::max(forward.head_size, forward.value_size);
  const BackwardRows rows(forward, nullptr);
  const std::size_t workspace = rows.bytes() + (problem.deterministic ? counter_bytes(rows) : 0);

  std::vector<Config> found;
  for (std::int64_t index = 0; index < std::ssize(kTilings); ++index) {
    const Tiling& tiling = kTilings[index];
    if (tiling.channels < size || (scored && !tiling.scored)) continue;
    const bool narrower_found =
        !found.empty() && kTilings[found.front().knobs[kTilingIndex]].channels < tiling.channels;
    if (narrower_found) break;
    for (int stages = kMaxStages; stages > 0; --stages) {
      const int bytes = shared_bytes(index, stages, std::make_index_sequence<kTilings.size()>{});
      if (bytes > device.info().shared_bytes) continue;
      found.push_back(
          {concat(tiling.queries, "x", tiling.keys, "x", stages, tiling.scored ? "-scored" : ""),
           {index, stages},
           workspace});
    }
  }
  return found;
}

/// As many key heads as keep their q, dout and dq sums within half of L2. Long sequences get a few
/// more, so that the last heads' short tiles can fill in around the long ones; with many blocks on
/// each head at once, those share what they read anyway.
int heads_together(const AttentionProblem& problem, const Tiling& tiling, const Device& device) {
  constexpr std::int64_t kBlocksOnEachHead = 16;
  const std::int64_t processors = device.info().processors;
  const std::int64_t row_bytes =
      (problem.head_size + problem.value_size) * size_of(problem.q.dtype) + problem.head_size * 4;
  const std::int64_t head_bytes = std::max<std::int64_t>(problem.queries.expected_length, 1) *
                                  (problem.heads / problem.kv_heads) * row_bytes;
  const auto tiles =
      ceil_div<std::int64_t>(std::max<std::int64_t>(problem.keys.expected_length, 1), tiling.keys);
  const std::int64_t filling =
      std::min(ceil_div(2 * processors, tiles), ceil_div(processors, kBlocksOnEachHead));
  const std::int64_t wanted = std::max(device.info().l2_bytes / 2 / head_bytes, filling);
  const std::int64_t heads = problem.kv_heads * (problem.keys.uniform() ? problem.batch : 1);
  return static_cast<int>(ceil_div(heads, ceil_div(heads, wanted)));
}

void run(const AttentionBackwardProblem& problem, const Config& config, std::byte* workspace,
         const Device& device) {
  const AttentionProblem& forward = problem.forward;
  const std::int64_t index = config.knobs[kTilingIndex];
  const BackwardRows rows(forward, workspace);
  int* counters = reinterpret_cast<int*>(workspace + rows.bytes());
  const Arguments args{
      .problem = problem,
      .rows = rows,
      .window = window_of(forward),
      .scale_log2 = static_cast<float>(forward.scale * ptx::kLog2E),
      .group_heads = static_cast<int>(forward.heads / forward.kv_heads),
      .heads_together = heads_together(forward, kTilings[index], device),
      .stages = static_cast<int>(config.knobs[kStages]),
      .claimed = problem.deterministic ? counters : nullptr,
      .turns = problem.deterministic ? counters + 1 : nullptr,
  };

  write_sink_and_padding_gradients(problem, device);
  write_bias_gradient(problem, device);
  if (problem.deterministic) device.zero(workspace + rows.bytes(), counter_bytes(rows));
  prepare_backward_rows(problem, rows, device);
  if (forward.q.dtype == DType::f16) {
    launch_backward<__half>(index, args, device);
  } else {
    launch_backward<__nv_bfloat16>(index, args, device);
  }
  finish_backward_rows(problem, rows, device);
}

}  // namespace
}  // namespace sm80_backward

extern const Kernel<AttentionBackwardProblem> kAttentionBackwardSm80Mma{
    .name = "sm80_mma",
    .reject = sm80_backward::reject,
    .configs = sm80_backward::configs,
    .launch = sm80_backward::run};

}  // namespace kops::cuda
