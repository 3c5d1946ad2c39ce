// Ranks the ways to run an SDD by an estimate of their time.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cuda/sparse/sdd_plan.hpp"

namespace kops::cuda::sdd {

/// A kernel's tilings, and what its products cost an SM, as fitted on an H200.
struct Family {
  std::span<const Tiling> tilings;
  /// For 16 x 16 results over one chunk, and the latency that a chunk adds to its own block.
  double product_ns, chunk_ns;
  /// Whether a warp skips the slots that none of its strips has.
  bool skips;
};

/// For each tiling the best config of each kind, the fastest first.
std::vector<Config> rank_configs(const Family& family, const SddProblem& problem,
                                 const Device& device);

/// Any that fits the problem, ranked or not.
std::optional<Config> find_config(const Family& family, const SddProblem& problem,
                                  std::string_view name, const Device& device);

}  // namespace kops::cuda::sdd
