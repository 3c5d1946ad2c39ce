// The Hopper matmul's tilings, and the choice among them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/device.hpp"
#include "core/matmul_problem.hpp"
#include "cuda/warps.hpp"

namespace kops::cuda::gemm {

/// Input types that share a kernel. Types and orders within one differ only in the inner loop.
enum class InputKind : std::uint8_t { half, int8, fp8 };

constexpr InputKind kind_of(DType input) {
  if (is_half(input)) return InputKind::half;
  return is_fp8(input) ? InputKind::fp8 : InputKind::int8;
}

/// The rows of one wgmma.
constexpr int kStripRows = kWarpgroupRows;

/// A block's tile of results, made of strips.
struct Tiling {
  int rows, columns;
  /// As many as shared memory holds.
  int stages;
  /// Whether two consumers take whole tiles in turn, so that one's epilogue hides behind the
  /// other's products. If not, there is a consumer for each strip.
  bool alternates = false;
  /// A step of the inner loop on an H200, in microseconds.
  double step_time;

  /// Those that one consumer holds.
  [[nodiscard]] constexpr int strips() const { return alternates ? rows / kStripRows : 1; }
  /// A thread's share of a strip.
  [[nodiscard]] constexpr int strip_sums() const { return columns / 2; }
  /// Those that work on one tile.
  [[nodiscard]] constexpr int tile_warps() const { return rows / kWarpRows / strips(); }
  [[nodiscard]] constexpr int consumers() const { return alternates ? 2 : rows / kStripRows; }

  /// fp8 cannot alternate: one consumer must multiply while the other promotes its sums. The other
  /// types always do better so, where a consumer can hold the whole tile.
  [[nodiscard]] constexpr bool serves(InputKind kind) const {
    return rows != 128 || columns != 128 || alternates == (kind != InputKind::fp8);
  }
};

constexpr auto kTilings = std::to_array<Tiling>({
    {.rows = 128, .columns = 256, .stages = 4, .step_time = 0.68},
    {.rows = 128, .columns = 128, .stages = 6, .alternates = true, .step_time = 0.36},
    {.rows = 128, .columns = 128, .stages = 6, .step_time = 0.36},
    {.rows = 64, .columns = 128, .stages = 8, .step_time = 0.21},
    {.rows = 64, .columns = 64, .stages = 12, .step_time = 0.155},
});

// All below is for a problem whose `out` is row-major.

/// Of 128 bytes along K.
int steps_of(const MatmulProblem& problem);

/// How many are worth asking L2 for before the kernel may load them.
int prefetched_steps(const MatmulProblem& problem);

struct Choice {
  std::size_t tiling;
  /// The blocks that share `b`: 1 or 2.
  int cluster;
  /// An estimate, in microseconds.
  double time;

  [[nodiscard]] std::string name() const;
};

/// All that serve the problem, best guess first.
std::vector<Choice> rank_choices(const MatmulProblem& problem, const Device& device);

/// The microseconds that cuBLASLt takes on aligned matrices. Its many tile sizes, and splitting K,
/// spread the work almost evenly over the SMs.
double library_time(const MatmulProblem& problem, const Device& device);

/// The microseconds that memory takes to move this much.
double memory_time(double bytes);

}  // namespace kops::cuda::gemm
