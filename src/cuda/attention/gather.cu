// Block-sparse attention on tensor cores, forward and backward: `sm90_gather` with wgmma, and
// `sm80_gather` with mma.sync.
//
// Shapes: f16 or bf16; any layout; head sizes that are multiples of 8, padded to those in kTilings;
// every option and batch form.
//
// Tiling: a block owns a group of four strips, one for each warp, and gathers the union of what
// they see, 64 rows a step (gather_sweep.cuh). So the block size matters only to the planner. Long
// groups are cut into pieces (gather_schedule.hpp). Every run gives the same bits.
//
// Limits: contiguous, 16-byte aligned rows, less than 2 GiB apart.
#include <algorithm>
#include <vector>

#include "core/kernel.hpp"
#include "cuda/attention/backward_extras.hpp"
#include "cuda/attention/eligibility.cuh"
#include "cuda/attention/gather_launcher.cuh"
#include "cuda/attention/padding.hpp"

namespace kops::cuda {
namespace gather {
namespace {

const char* reject_far_rows(std::initializer_list<const Strided<4>*> tensors) {
  const auto near = [](const Strided<4>* tensor) { return std::abs(tensor->stride[1]) < 1 << 30; };
  return std::ranges::all_of(tensors, near) ? nullptr : "it takes rows less than 2 GiB apart";
}

template <Engine kEngine>
const char* reject_forward(const AttentionProblem& problem, const Device& /*device*/) {
  if (!problem.layout) return "it needs a layout";
  if (const char* reason = reject_for_tensor_cores(problem)) return reason;
  if (const char* reason = reject_pages(problem)) return reason;
  if (!find_tiling(kEngine, Pass::forward, problem)) return "it takes head sizes up to 128";
  const BlockLines& lines = problem.layout.plan->by_row.lines;
  const std::int64_t strips =
      std::int64_t{std::max(lines.count, lines.width)} * lines.block_size / kStripRows;
  if (std::min(lines.count, lines.width) == 0) return "the layout has no rows or no columns";
  if (problem.batch * problem.heads > kMaxRows / strips) return "it takes fewer than 2^28 strips";
  return reject_far_rows({&problem.q, &problem.k, &problem.v, &problem.out});
}

template <Engine kEngine>
const char* reject_backward(const AttentionBackwardProblem& problem, const Device& device) {
  if (const char* reason = reject_forward<kEngine>(problem.forward, device)) return reason;
  if (const char* reason = reject_for_tensor_cores(problem)) return reason;
  return reject_far_rows({&problem.dout, &problem.dq, &problem.dk, &problem.dv});
}

/// How finely long groups are cut, best guess first.
struct Fineness {
  const char* name;
  /// The most of a pass's duration that one piece may take.
  double share;
};

constexpr std::array kFinenesses{Fineness{"coarse", 0.5}, Fineness{"fine", 0.25},
                                 Fineness{"whole", kInfinity<double>}};

/// The passes follow one another, so they share their part of the workspace.
std::vector<Config> configs_of(Engine engine, std::initializer_list<Pass> passes,
                               const AttentionProblem& problem, std::size_t other_bytes,
                               const Device& device) {
  std::vector<Config> found;
  for (const auto& [name, share] : kFinenesses) {
    Config config{name, {}, other_bytes};
    std::int64_t* knobs = config.knobs.data();
    for (const Pass pass : passes) {
      const auto tiling = find_tiling(engine, pass, problem);
      if (!tiling) return {};
      const PassLauncher launcher(problem, *tiling, share, device);
      knobs = launcher.save(knobs);
      config.workspace_size =
          std::max(config.workspace_size, other_bytes + launcher.workspace_size());
    }
    const auto same = [&](const Config& earlier) { return earlier.knobs == config.knobs; };
    if (std::ranges::none_of(found, same)) found.push_back(config);
  }
  return found;
}

template <Engine kEngine>
std::vector<Config> forward_configs(const AttentionProblem& problem, const Device& device) {
  return configs_of(kEngine, {Pass::forward}, problem, 0, device);
}

void run_forward(const AttentionProblem& problem, const Config& config, std::byte* workspace,
                 const Device& device) {
  fill_padded_rows(problem, device);
  PassLauncher(problem, config.knobs.data()).run({.forward = problem}, workspace, nullptr, device);
}

std::size_t statistics_bytes(const AttentionProblem& problem) {
  const RowIndex index(problem.queries, problem.batch, problem.heads);
  return round_up(index.count * sizeof(RowStatistics), kWorkspaceAlignment);
}

template <Engine kEngine>
std::vector<Config> backward_configs(const AttentionBackwardProblem& problem,
                                     const Device& device) {
  return configs_of(kEngine, {Pass::query_gradients, Pass::key_gradients}, problem.forward,
                    statistics_bytes(problem.forward), device);
}

void run_backward(const AttentionBackwardProblem& problem, const Config& config,
                  std::byte* workspace, const Device& device) {
  write_sink_and_padding_gradients(problem, device);
  write_bias_gradient(problem, device);
  auto* statistics = reinterpret_cast<RowStatistics*>(workspace);
  std::byte* partials = workspace + statistics_bytes(problem.forward);
  for (const int first_knob : {0, PassLauncher::kKnobs}) {
    PassLauncher(problem.forward, &config.knobs[first_knob])
        .run(problem, partials, statistics, device);
  }
}

}  // namespace
}  // namespace gather

using gather::Engine;

extern const Kernel<AttentionProblem> kAttentionSm90Gather{
    .name = "sm90_gather",
    .reject = gather::reject_forward<Engine::wgmma>,
    .configs = gather::forward_configs<Engine::wgmma>,
    .launch = gather::run_forward};

extern const Kernel<AttentionProblem> kAttentionSm80Gather{
    .name = "sm80_gather",
    .reject = gather::reject_forward<Engine::mma>,
    .configs = gather::forward_configs<Engine::mma>,
    .launch = gather::run_forward};

extern const Kernel<AttentionBackwardProblem> kAttentionBackwardSm90Gather{
    .name = "sm90_gather",
    .reject = gather::reject_backward<Engine::wgmma>,
    .configs = gather::backward_configs<Engine::wgmma>,
    .launch = gather::run_backward};

extern const Kernel<AttentionBackwardProblem> kAttentionBackwardSm80Gather{
    .name = "sm80_gather",
    .reject = gather::reject_backward<Engine::mma>,
    .configs = gather::backward_configs<Engine::mma>,
    .launch = gather::run_backward};

}  // namespace kops::cuda
