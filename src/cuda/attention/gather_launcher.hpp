// The host's side of one block-sparse pass: its tiling, schedule, workspace and launch.
#pragma once

#include <optional>

#include "cuda/attention/gather_plan.hpp"

namespace kops::cuda::gather {

/// The index of the first tiling that serves the problem.
std::optional<std::size_t> find_tiling(Engine engine, Pass pass, const AttentionProblem& problem);

class PassLauncher {
 public:
  static constexpr int kKnobs = 3;

  /// Cuts long groups so that no piece should take more than `share` of the pass's duration.
  PassLauncher(const AttentionProblem& problem, std::size_t tiling, double share,
               const Device& device);
  /// From what save() wrote.
  PassLauncher(const AttentionProblem& problem, const std::int64_t* knobs);

  /// Writes kKnobs values, and returns their end.
  std::int64_t* save(std::int64_t* knobs) const;

  [[nodiscard]] std::size_t workspace_size() const;

  void run(const AttentionBackwardProblem& problem, std::byte* workspace, RowStatistics* statistics,
           const Device& device) const;

 private:
  [[nodiscard]] const Tiling& tiling() const { return kTilings[tiling_]; }
  [[nodiscard]] bool owns_keys() const { return tiling().pass == Pass::key_gradients; }
  [[nodiscard]] const LayoutPlan& plan() const { return *problem_.layout.plan; }
  [[nodiscard]] int sharing() const { return static_cast<int>(problem_.heads / problem_.kv_heads); }

  [[nodiscard]] const StripGroups& grouping(const LayoutPlan& plan) const {
    return (owns_keys() ? plan.by_column : plan.by_row).groups_of(kTileRows);
  }

  /// Heads with layouts of their own group their keys differently, so no block can sum them.
  [[nodiscard]] int block_heads() const {
    return owns_keys() && plan().planned_heads == 1 ? sharing() : 1;
  }
  [[nodiscard]] std::int64_t matrices() const {
    return problem_.batch * problem_.heads / block_heads();
  }

  [[nodiscard]] Schedule schedule() const { return {grouping(plan()), cutting_}; }

  [[nodiscard]] RowIndex whole_index() const {
    if (!owns_keys() || block_heads() == sharing()) return {};
    return {problem_.keys, problem_.batch, problem_.heads};
  }

  [[nodiscard]] std::int64_t piece_rows() const { return schedule().partial_row(matrices(), 0, 0); }
  [[nodiscard]] std::size_t partial_rows() const { return piece_rows() + whole_index().count; }
  [[nodiscard]] Partials partials(std::byte* workspace) const;
  [[nodiscard]] int cohort(const Device& device) const;

  const AttentionProblem& problem_;
  std::size_t tiling_;
  Cutting cutting_;
};

}  // namespace kops::cuda::gather
