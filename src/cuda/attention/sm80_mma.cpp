// Attention forward on mma.sync, for any GPU from Ampere on.
//
// Shapes: f16 or bf16; head sizes that are multiples of 8 up to 256; every option and batch form,
// pages too.
//
// Tiling: a block takes 64 or 128 rows of one key head (sm80_kernel.cuh), and the tiles that see
// the most keys start first.
//
// Limits: contiguous, 16-byte aligned rows.
#include "core/kernel.hpp"
#include "core/text.hpp"
#include "cuda/attention/eligibility.hpp"
#include "cuda/attention/sm80_plan.hpp"

namespace kops::cuda {
namespace sm80 {
namespace {

/// The narrowest plain tilings that fit, if they apply, and then the narrowest general one.
std::vector<Config> prefill_configs(const AttentionProblem& problem, const Device& device) {
  std::vector<Config> found;
  int plain_channels = 0;
  for (std::int64_t index = 0; index < std::ssize(kTilings); ++index) {
    const Tiling& tiling = kTilings[index];
    if (!fits(tiling, problem, device)) continue;
    const std::string name = concat(tiling.rows, "x", tiling.keys);
    if (tiling.general) {
      found.push_back({name + "-general", {index}});
      break;
    }
    if (plain_channels == 0) plain_channels = tiling.channels;
    if (tiling.channels == plain_channels && !needs_scoring(problem)) {
      found.push_back({name, {index}});
    }
  }
  return found;
}

/// As many key heads as keep their keys and values within half of L2.
std::int64_t key_heads_together(const AttentionProblem& problem, const Device& device) {
  const std::int64_t bytes = (problem.head_size + problem.value_size) * size_of(problem.k.dtype) *
                             std::max<std::int64_t>(problem.keys.expected_length, 1);
  return clamp_to<std::int64_t>(device.info().l2_bytes / 2 / bytes, 1,
                                problem.batch * problem.kv_heads);
}

void prefill(const AttentionProblem& problem, const Config& config, std::byte* /*workspace*/,
             const Device& device) {
  const auto index = static_cast<std::size_t>(config.knobs[0]);
  Arguments args = make_arguments(problem);
  args.group_size = args.sharing * static_cast<int>(key_heads_together(problem, device));
  const std::int64_t tiles =
      max_tiles(problem.queries, problem.batch, problem.heads, kTilings[index].rows);
  launch_attention(index, args, tiles, device);
}

}  // namespace
}  // namespace sm80

extern const Kernel<AttentionProblem> kAttentionSm80Mma{.name = "sm80_mma",
                                                        .reject = sm80::reject_problem,
                                                        .configs = sm80::prefill_configs,
                                                        .launch = sm80::prefill};

}  // namespace kops::cuda
