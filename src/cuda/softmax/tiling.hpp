// How the fast softmax kernels, forward and backward, deal out their work.
//
// A *pack* is as many elements as fill 16 bytes of the result. A *tile* is what has to be reduced
// together: one row if the axis is contiguous, and otherwise a strip of neighbouring rows, whose
// packs lie across the axis. A *team* of threads takes a tile, or one of the *pieces* of a long
// one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/device.hpp"
#include "core/kernel.hpp"
#include "core/strided.hpp"

namespace kops::cuda::softmax {

constexpr int kOperands = 4;
constexpr int kPackBytes = 16;
constexpr int kMaxThreads = 512;
/// A larger cluster has to be asked for.
constexpr int kPortableCluster = 8;

/// How many blocks of kMaxThreads an SM has registers for.
constexpr int full_blocks(bool in_strips) {
  return in_strips ? 2 : 3;
}

/// The tensors of either direction, in the order of their problem's operands.
struct Tensors {
  std::array<Strided<1>, kOperands> arrays;
  int result;
  std::int64_t length;
  const LoopNest<kOperands>& rows;
  double scale;

  explicit Tensors(const SoftmaxProblem& problem);
  explicit Tensors(const SoftmaxBackwardProblem& problem);

  /// The elements in a pack.
  [[nodiscard]] int width() const { return kPackBytes / size_of(arrays[result].dtype); }
  /// Whether tiles are strips.
  [[nodiscard]] bool in_strips() const { return length > 1 && arrays[result].stride[0] != 1; }
  /// The rows that lie side by side, and are cut into strips.
  [[nodiscard]] std::int64_t neighbours() const { return rows.extent[rows.rank - 1]; }
  /// What a pack of an operand takes in shared memory.
  [[nodiscard]] int held_bytes(int operand) const {
    return operand != result && arrays[operand] ? width() * size_of(arrays[operand].dtype) : 0;
  }
  /// The largest power of two, up to `limit`, that divides the address of each line of the result:
  /// a row, or in strips a run of neighbours.
  [[nodiscard]] int line_alignment(int limit) const;
};

/// Travels in a Config's knobs.
struct Tiling {
  /// The threads of a team: a power of two.
  int lanes = 1;
  /// In a block. More than one only for teams within a warp.
  int teams = 1;
  /// The packs across a strip, a power of two up to a warp. 1 for a row.
  int across = 1;
  /// Of a tile: the blocks of a cluster, unless the kernel takes two passes.
  int pieces = 1;
  /// The packs in a piece.
  int span = 1;
  /// A row's packs count from the multiple of this many bytes before it.
  int alignment = kPackBytes;
  /// Whether the pieces meet in the workspace.
  bool two_passes = false;

  [[nodiscard]] static Tiling of(const Config& config);

  [[nodiscard]] int threads() const { return lanes * teams; }
  /// The packs that a block has room for.
  [[nodiscard]] int slots() const { return teams == 1 ? span : round_up(span, lanes) * teams; }
  [[nodiscard]] std::int64_t tiles(const Tensors& tensors) const;
  [[nodiscard]] std::int64_t blocks(const Tensors& tensors) const;
  /// What the sums of a tile's rows take, in either direction.
  [[nodiscard]] int total_bytes(const Tensors& tensors) const;
  /// Shared memory: a barrier, the totals of each warp and of each block, then the operands' packs.
  [[nodiscard]] int packs_offset(const Tensors& tensors) const;
  [[nodiscard]] int shared_bytes(const Tensors& tensors) const;
  /// What a launch asks for. Blocks that start early go to whichever SMs have room first, so a grid
  /// of one wave claims enough to keep each SM to its share.
  [[nodiscard]] int claimed_bytes(const Tensors& tensors, const Device& device) const;
};

const char* reject_resident(const Tensors& tensors, const Device& device);
std::vector<Config> resident_configs(const Tensors& tensors, const Device& device);

const char* reject_two_pass(const Tensors& tensors, const Device& device);
std::vector<Config> two_pass_configs(const Tensors& tensors, const Device& device);

/// One of those four, as a kernel's table row takes it.
template <auto kFunction, class Problem>
auto of_problem(const Problem& problem, const Device& device) {
  return kFunction(Tensors(problem), device);
}

}  // namespace kops::cuda::softmax
