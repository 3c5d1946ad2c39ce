// What the host decides for the tensor-core DSD kernels (dsd_kernel.cuh).
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/kernel.hpp"
#include "core/sparse_matmul_problem.hpp"

namespace kops::cuda::dsd {

constexpr int kMembers = Group::kMaxMembers;
constexpr int kTileRows = kMembers * kStripRows;
/// How many tiles a block takes before it claims any.
constexpr int kFixedRounds = 2;

/// Matrices whose rows, or whose columns, are contiguous lines.
struct Matrices {
  std::byte* data;
  /// All in bytes. The sparse operand has blocks where the others have heads.
  std::int64_t batch_stride, head_stride;
  std::uint32_t pitch;
  bool column_major;

  template <class T>
  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t offset_of(int row, int column) const {
    const std::int64_t line = column_major ? column : row;
    const std::int64_t position = column_major ? row : column;
    return line * pitch + position * static_cast<int>(sizeof(T));
  }
};

/// The order of the tiles. A *panel* is one tile's width of one dense matrix, and a tile is a panel
/// times a group. First come the long groups of all panels, so that none is left for the end, and
/// then the others. Each of these passes takes a few panels at a time, which stay in L2.
struct TileOrder {
  int tiles, panels;
  int panels_of_matrix, panels_together;
  int long_groups;
};

struct Arguments {
  Matrices sparse, dense, out;
  BlockLines lines;
  StripGroups grouping;
  TileOrder order;
  int heads, n;
  /// log2 of the strips in a block.
  int strip_shift;
  int stages;
  /// How many tiles blocks have claimed, past the fixed rounds. Null when they take turns instead.
  int* claimed;
};

struct Tiling {
  int columns;
  /// Blocks on each SM. Two get through short steps faster, but each takes longer over a line.
  int resident;
};

enum Knob : std::uint8_t { kColumns, kResident, kClaims, kLongGroups };

/// Why the tensors do not suit these kernels, or null. Their type is not looked at.
const char* reject_operands(const DsdProblem& problem);

/// For a kernel with these tilings, narrowest first.
std::vector<Config> list_configs(const DsdProblem& problem, std::span<const Tiling> tilings,
                                 const Device& device);

/// All but the stages, and with the counter's reset queued if there is one.
Arguments prepare(const DsdProblem& problem, const Config& config, std::byte* workspace,
                  const Device& device);

}  // namespace kops::cuda::dsd
