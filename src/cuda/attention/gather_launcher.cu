#include "cuda/attention/gather_launcher.cuh"

#include "cuda/attention/score_terms.cuh"
#include "cuda/built_code.hpp"

namespace kops::cuda::gather {
namespace {

/// What starting and finishing an item costs, in steps.
constexpr int kItemSteps = 2;
constexpr int kShortestPiece = 8;

/// For each resident block. It bounds the workspace by the size of the GPU.
constexpr int kMostPieces = 8;

bool is_bounded(const AttentionProblem& problem) {
  const auto ends_with_a_block = [&](const Sequences& side) {
    return side.uniform() && side.rows % problem.layout.plan->block_size() == 0;
  };
  const Window window = window_of(problem);
  return std::min(window.left, window.right) != kNoBound || !ends_with_a_block(problem.queries) ||
         !ends_with_a_block(problem.keys);
}

template <Engine kEngine>
auto* launcher_of(DType dtype) {
  return dtype == DType::f16 ? launch_pass<__half, kEngine> : launch_pass<__nv_bfloat16, kEngine>;
}

}  // namespace

std::optional<std::size_t> find_tiling(Engine engine, Pass pass, const AttentionProblem& problem) {
  const bool general =
      needs_scoring(problem) || problem.page_table || problem.value_size != problem.head_size;
  for (std::size_t index = 0; index < kTilings.size(); ++index) {
    const Tiling& tiling = kTilings[index];
    if (tiling.engine != engine || tiling.pass != pass || (general && !tiling.general)) continue;
    if (tiling.channels >= std::max(problem.head_size, problem.value_size)) return index;
  }
  return std::nullopt;
}

PassLauncher::PassLauncher(const AttentionProblem& problem, std::size_t tiling, double share,
                           const Device& device)
    : problem_(problem), tiling_(tiling) {
  const StripGroups& groups = grouping(*plan().on_host);
  const int resident = device.info().processors * kTilings[tiling].resident_blocks;
  const double head_steps =
      static_cast<double>(groups.step_count) / plan().planned_heads + kItemSteps * groups.count;
  const double duration = head_steps * static_cast<double>(matrices()) / resident;
  const auto wanted = static_cast<int>(std::min<double>(groups.longest, share * duration));
  cutting_ = cut_groups(groups, plan().planned_heads,
                        std::max(wanted, ceil_div(kShortestPiece, block_heads())),
                        kMostPieces * resident / matrices());
}

PassLauncher::PassLauncher(const AttentionProblem& problem, const std::int64_t* knobs)
    : problem_(problem),
      tiling_(knobs[0]),
      cutting_{static_cast<int>(knobs[1]), static_cast<int>(knobs[2])} {}

std::int64_t* PassLauncher::save(std::int64_t* knobs) const {
  knobs[0] = static_cast<std::int64_t>(tiling_);
  knobs[1] = cutting_.piece_steps;
  knobs[2] = cutting_.long_groups;
  return knobs + kKnobs;
}

std::size_t PassLauncher::workspace_size() const {
  const std::size_t values = tiling().channels * sizeof(float);
  return partial_rows() * (values + (owns_keys() ? values : sizeof(PartialSum)));
}

void PassLauncher::run(const AttentionBackwardProblem& problem, std::byte* workspace,
                       RowStatistics* statistics, const Device& device) const {
  const AttentionProblem& forward = problem_;
  const bool scored = needs_scoring(forward);
  const Arguments args{
      .problem = problem,
      .schedule = schedule(),
      .order = {static_cast<int>(matrices()), schedule().items, cohort(device)},
      .scored = scored,
      .scale = SoftmaxScale(scored ? 1 : forward.scale),
      .window = window_of(forward),
      .sharing = Divisor(sharing()),
      .block_heads = block_heads(),
      .matrices = Divisor(static_cast<int>(forward.heads) / block_heads()),
      .bounded = is_bounded(forward),
      .partials = partials(workspace),
      .statistics = statistics,
      .statistics_index = {forward.queries, forward.batch, forward.heads},
  };
  const Grid grid{.blocks = args.order.blocks(),
                  .threads = kBlockThreads,
                  .early_start = true,
                  .block_rows = tiling().channels / tiling().summed_channels};
  if (tiling().engine == Engine::mma) {
    launcher_of<Engine::mma>(forward.q.dtype)(tiling_, args, grid, device);
  } else if constexpr (kBuiltCode.hopper) {
    launcher_of<Engine::wgmma>(forward.q.dtype)(tiling_, args, grid, device);
  }
  merge_partials(tiling(), args, device);
}

Partials PassLauncher::partials(std::byte* workspace) const {
  auto* values = reinterpret_cast<float*>(workspace);
  float* after = values + partial_rows() * tiling().channels;
  if (tiling().pass == Pass::forward) return {{values}, reinterpret_cast<PartialSum*>(after)};
  return {{values, after}, nullptr, whole_index(), piece_rows()};
}

/// As many as keep what they gather within two thirds of L2, spread evenly over the batch.
int PassLauncher::cohort(const Device& device) const {
  const Sequences& side = owns_keys() ? problem_.queries : problem_.keys;
  const std::int64_t bytes = std::max<std::int64_t>(side.expected_length, 1) * block_heads() *
                             (problem_.head_size + problem_.value_size) * size_of(problem_.q.dtype);
  const std::int64_t fitting = std::max<std::int64_t>(device.info().l2_bytes * 2 / 3 / bytes, 1);
  return static_cast<int>(ceil_div(matrices(), ceil_div(matrices(), fitting)));
}

}  // namespace kops::cuda::gather
