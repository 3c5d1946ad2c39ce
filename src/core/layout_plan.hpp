// A block-sparse layout as kernels walk it. Its parts can be passed to a CUDA kernel.
//
// A *line* is a block row, or a block column in the transposed walk. Kernels that load whole lines
// would be bound by L2 at small blocks, so the plan also cuts lines into *strips* of 16 rows,
// gathers similar strips into *groups*, and lists the union of what a group's members need.
#pragma once

#include <array>
#include <cstdint>

#include "core/block_grid.hpp"

namespace kops {

/// Compressed rows, or columns.
struct BlockLines {
  /// Entries `begin` to `end` of `across` and `stored`.
  struct Entries {
    int begin, end;

    [[nodiscard]] KOPS_HOST_DEVICE int size() const { return end - begin; }
  };

  int block_size = 0;
  /// Lines in a head, and the length of each if it were dense.
  int count = 0, width = 0;
  /// The most entries that a line has.
  int longest = 0;
  /// When all heads are alike only one is planned, and this is its number of blocks. Else zero.
  int repeated_blocks = 0;
  /// `count`, or zero when all heads are alike.
  int head_lines = 0;
  /// [planned head, line], and one more for the end.
  const std::int32_t* starts = nullptr;
  /// [entry]: where the block lies along its line, ascending.
  const std::int32_t* across = nullptr;
  /// [entry]: the block's place in storage. Null for rows, where that is the entry itself.
  const std::int32_t* stored = nullptr;

  [[nodiscard]] KOPS_HOST_DEVICE Entries entries(std::int64_t head, int line) const {
    const std::int32_t* start = starts + head * head_lines + line;
    return {start[0], start[1]};
  }

  /// An entry's index on the block axis of a sparse tensor.
  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t block_index(std::int64_t head, int entry) const {
    return head * repeated_blocks + (stored != nullptr ? stored[entry] : entry);
  }
};

constexpr int kStripRows = 16;
/// Marks an unused place in a group or a step. Such places come last.
constexpr int kNoStrip = -1;

/// Four strips that lie across a group's members, ascending. A block of 32 or more is listed whole,
/// as neighbouring strips that start at a multiple of their number, counting through the steps.
struct alignas(16) Step {
  static constexpr int kSlots = 4;

  std::int32_t strips[kSlots];
};

struct Group {
  static constexpr int kMaxMembers = 8;

  /// Into `steps` and `masks`. A group of empty lines has no steps.
  std::int32_t first_step, step_count;
  /// The strips of one line are neighbours, in order.
  std::int32_t members[kMaxMembers];
};

/// Every strip of a head, empty ones too, is a member of exactly one group.
struct StripGroups {
  /// Members of a group: 4 or 8.
  int height = 0;
  /// Groups in a head.
  int count = 0;
  /// `count`, or zero when all heads are alike.
  int head_groups = 0;
  /// The most steps that a group has.
  int longest = 0;
  /// Of all planned heads.
  int step_count = 0;
  /// [planned head, rank]: those with the most steps first.
  const Group* groups = nullptr;
  const Step* steps = nullptr;
  /// [step]: bit 4 m + s says that member m has a block at slot s.
  const std::uint32_t* masks = nullptr;
  /// [planned head, count * height]: for each strip, rank * height + its place among the members.
  const std::int32_t* places = nullptr;

  [[nodiscard]] KOPS_HOST_DEVICE const Group& group(std::int64_t head, int rank) const {
    return groups[head * head_groups + rank];
  }

  [[nodiscard]] KOPS_HOST_DEVICE int place(std::int64_t head, int strip) const {
    return places[head * head_groups * height + strip];
  }
};

/// One direction of walking a layout.
struct LayoutWalk {
  BlockLines lines;
  /// Of 64 and of 128 rows.
  std::array<StripGroups, 2> groupings;

  [[nodiscard]] const StripGroups& groups_of(int rows) const {
    return groupings[rows > 4 * kStripRows ? 1 : 0];
  }
};

/// Its arrays lie on one device. `configs` and `reject` must use those of `on_host`, since a dry
/// run copies nothing.
struct LayoutPlan {
  /// 1 when all heads are alike, whatever shape the grid had.
  int planned_heads = 0;
  /// Of all planned heads.
  int blocks = 0;
  BlockGrid grid;
  LayoutWalk by_row, by_column;
  const LayoutPlan* on_host = nullptr;

  [[nodiscard]] int block_size() const { return by_row.lines.block_size; }

  /// The share of a grouping's products that is wanted: 1 where its members are all alike.
  [[nodiscard]] double fill(const StripGroups& grouping) const {
    const double strips = static_cast<double>(block_size()) / kStripRows;
    const double computed =
        static_cast<double>(grouping.step_count) * Step::kSlots * grouping.height;
    return blocks == 0 ? 1 : blocks * strips * strips / computed;
  }
};

}  // namespace kops
