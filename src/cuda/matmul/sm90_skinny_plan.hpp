// How the skinny kernel sees a problem, and the ways to tile it. See sm90_skinny.cu.
#pragma once

#include <array>
#include <vector>

#include "core/device.hpp"
#include "cuda/matmul/orders.hpp"

namespace kops::cuda::skinny {

/// A panel is 64 lines of a factor, one step deep, in whichever order the factor has.
constexpr int kPanelLines = 64;
constexpr int kStepBytes = 128;
constexpr int kMaxGroups = 2;
constexpr int kMaxStages = 16;
/// The cluster sizes whose sums the kernel can add.
constexpr std::array kSplitCounts{1, 2, 3, 4, 6, 8};
/// The ring's barriers come first in shared memory, padded to the alignment of a panel.
constexpr int kBarrierBytes = 1024;
/// Words after each row of sums in shared memory, which spread a column over the banks.
constexpr int kSumPadding = 4;

/// A problem with a row-major `out`, and its factors by their number of lines.
struct Shape {
  MatmulProblem problem;
  /// Whether the wide factor is `a`, so that its lines are the rows of `out`.
  bool wide_rows;
  Factor wide, narrow;

  explicit Shape(const MatmulProblem& original);

  /// The narrow lines that a stage has room for: wgmma's N.
  [[nodiscard]] int narrow_tile() const;
  [[nodiscard]] int steps() const;
  /// Between a factor's batches; zero when it has only one.
  [[nodiscard]] std::int64_t batch_bytes(const Factor& factor) const;
};

struct Tiling {
  /// Consumer warpgroups, each with a panel of the wide factor.
  int groups;
  /// The blocks of a cluster, which share out K.
  int splits;
  /// The most shared memory for stages, which decides how many blocks share an SM.
  int ring_kib;

  static Tiling of(const Config& config);
  [[nodiscard]] Config config() const;

  [[nodiscard]] int wide_tile() const { return groups * kPanelLines; }
  /// For one batch.
  [[nodiscard]] std::int64_t blocks(const Shape& shape) const;
  [[nodiscard]] int stages(const Shape& shape) const;
  [[nodiscard]] int shared_bytes(const Shape& shape) const;
  /// How many steps a block asks L2 for while the previous kernel still runs.
  [[nodiscard]] int early_steps(const Shape& shape) const;
};

/// Why a general kernel suits this shape better, or null.
const char* poor_fit(const Shape& shape, const Device& device);

/// Best guess first.
std::vector<Tiling> tilings_for(const Shape& shape, const Device& device);

}  // namespace kops::cuda::skinny
