// Ranks the ways to run an SDD by an estimate of their time, and makes a table row of them.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cuda/sparse/sdd_plan.hpp"

namespace kops::cuda::sdd {

/// A kernel's tilings and instantiations, and what its products cost an SM, as fitted on an H200.
struct Method {
  std::span<const Tiling> tilings;
  KernelLauncher (*find_launcher)(DType dtype, std::size_t tiling);
  /// For 16 x 16 results over one chunk, and the latency that a chunk adds to its own block.
  double product_ns, chunk_ns;
  /// Whether a warp skips the slots that none of its strips has.
  bool skips;
};

/// For each tiling the best config of each kind, the fastest first.
std::vector<Config> rank_configs(const Method& method, const SddProblem& problem,
                                 const Device& device);

/// Any that fits the problem, ranked or not.
std::optional<Config> find_config(const Method& method, const SddProblem& problem,
                                  std::string_view name, const Device& device);

template <const Method& kMethod>
constexpr Kernel<SddProblem> make_row(const char* name,
                                      const char* (*reject)(const SddProblem&,
                                                            const Device&)) noexcept {
  const auto configs = [](const SddProblem& problem, const Device& device) {
    return rank_configs(kMethod, problem, device);
  };
  const auto launch = [](const SddProblem& problem, const Config& config, std::byte* workspace,
                         const Device& device) {
    const auto index = static_cast<std::size_t>(config.knobs[kTilingIndex]);
    run(kMethod.find_launcher(problem.a.dtype, index), kMethod.tilings[index], problem, config,
        workspace, device);
  };
  const auto restore = [](const SddProblem& problem, std::string_view config,
                          const Device& device) {
    return find_config(kMethod, problem, config, device);
  };
  return {.name = name, .reject = reject, .configs = configs, .launch = launch, .restore = restore};
}

}  // namespace kops::cuda::sdd
