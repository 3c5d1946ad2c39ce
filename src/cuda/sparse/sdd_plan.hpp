// What the host tells the tensor-core SDD kernels.
//
// A *panel* is four strips of an operand, 128 bytes deep: half or all of a group's rows of `a`, or
// one step's columns of `b`. A *tile* is a group's rows times the columns of a few steps, and a
// *piece* is the run of one group's tiles that a thread block computes. When there are too few
// tiles to fill the GPU, a long sum is cut into *parts*, each with a thread block of its own.
#pragma once

#include <algorithm>
#include <array>

#include "core/device.hpp"
#include "core/kernel.hpp"
#include "core/sparse_matmul_problem.hpp"

namespace kops::cuda {
struct Grid;
}

namespace kops::cuda::sdd {

constexpr int kPanelLines = Step::kSlots * kStripRows;
constexpr int kLineBytes = 128;
constexpr int kPanelBytes = kPanelLines * kLineBytes;
constexpr int kMaxPieceSteps = 16;
/// A warpgroup: one warp for each strip.
constexpr int kPanelThreads = 128;

struct Tiling {
  int rows, columns, stages;
  /// They divide the rows. Each warp has one strip of each of its warpgroup's panels.
  int warpgroups;
  /// That the registers must leave room for on an SM.
  int blocks;

  [[nodiscard]] constexpr int threads() const { return warpgroups * kPanelThreads; }
  [[nodiscard]] constexpr int row_panels() const { return rows / kPanelLines; }
  [[nodiscard]] constexpr int own_panels() const { return row_panels() / warpgroups; }
  [[nodiscard]] constexpr int steps() const { return columns / kPanelLines; }

  /// For a sum that is `chunks` panels deep. A shallow one needs fewer stages of `a`.
  [[nodiscard]] constexpr int shared_bytes(int element_bytes, int chunks) const {
    constexpr int kListBytes = 1024;
    const int staging = warpgroups * kPanelLines * kPanelLines * element_bytes;
    const int panels = stages * steps() + std::min(stages, chunks) * row_panels();
    return kListBytes + staging + panels * kPanelBytes;
  }
};

struct Operand {
  /// [batch, head, row of a or column of b, k]
  Strided<4> array;
  /// Whether its contiguous lines run along the sum, and not across it.
  bool along;
  /// To the next line, strip and chunk.
  std::int64_t line_bytes, strip_bytes, chunk_bytes;
};

/// A warp stores 16 x 16 values for each slot. The slots of a step that lie in one block form a
/// *run*, and each takes not its own columns but an equal share of the run's rows, which is
/// contiguous.
struct Result {
  static constexpr int kPeriod = 8;

  Strided<4> array;
  /// log2 of the slots in a block, and in a run.
  int block_shift, run_shift;
  /// From the share of a line's slot n to that of the next, by n % kPeriod, in elements.
  std::array<std::int64_t, kPeriod> advance;

  /// Of the share of a line's slot `n`, from the line's first block, in elements.
  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t offset_of_share(int n) const {
    const int in_block = n & ((1 << block_shift) - 1);
    const int in_run = n & ((1 << run_shift) - 1);
    return array.offset_of(0, n >> block_shift, in_run * kStripRows >> run_shift) +
           (in_block - in_run) * kStripRows;
  }
};

struct Arguments {
  Operand a, b;
  Result out;
  BlockLines lines;
  StripGroups grouping;
  /// Of all planned heads.
  int groups;
  /// Terms in the whole sum, and chunks in each part but the last.
  int k, part_chunks;
  /// Where the parts meet (sdd_parts.cuh). Null when the sum is not cut.
  float* parts;
  /// log2 of the most steps in a piece.
  int piece_shift;
  /// The thread blocks that walk the plan once, and how many heads repeat that walk.
  unsigned walk_blocks, repeating_heads;
};

enum Knob : std::uint8_t { kTilingIndex, kPieceShift, kParts, kTransposesB };

/// Why no tiling can take the problem, whatever its type, or null.
const char* reject_shapes(const SddProblem& problem);

/// How many panels deep the sum is.
int chunks_of(const SddProblem& problem);

/// How many thread blocks of a tiling an SM holds, for a sum of `chunks`. It may be none.
int resident_blocks(const SddProblem& problem, const Tiling& tiling, int chunks,
                    const Device& device);

std::size_t workspace_size(const SddProblem& problem, const Tiling& tiling, const Config& config);

using KernelLauncher = void (*)(const Arguments& args, const Grid& grid, const Device& device);

/// Launches a kernel, and before and after it whatever else the config needs.
void run(KernelLauncher launcher, const Tiling& tiling, const SddProblem& problem,
         const Config& config, std::byte* workspace, const Device& device);

}  // namespace kops::cuda::sdd
