// How the softmax and its gradient are tiled: `plan.rows` rows at a time, in chunks of `plan.cols`
// entries.
//
// Vectors run along each row, or across the rows: that suits an axis which is not the innermost,
// and very short rows. A row that fits one chunk is read from memory once. A longer one is read
// twice, first for its sums, so the workspace does not grow with it.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "core/softmax_problem.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"
#include "cpu/row_groups.hpp"

namespace kops::cpu {

/// The values of Plan::variant.
enum Direction : std::uint8_t { kAlong, kAcross };

/// The group of rows that a worker has in hand.
template <class Problem>
class RowTiles {
 public:
  using Groups = RowGroups<Problem::kOperands>;

  RowTiles(const Problem& problem, const Plan& plan)
      : groups_(problem.rows, plan.rows),
        across_(plan.variant == kAcross),
        most_rows_(plan.rows),
        chunk_(plan.cols),
        length_(problem.length) {}

  void select(std::int64_t task) { group_ = groups_[task]; }

  [[nodiscard]] std::int64_t rows() const { return group_.rows; }
  [[nodiscard]] bool is_one_chunk() const { return length_ <= chunk_; }
  /// What of a tile is one row of the problem.
  [[nodiscard]] Per per() const { return across_ ? Per::column : Per::row; }

  template <class T>
  Tile<T> take_tile(Scratch& scratch) const {
    return across_ ? scratch.tile<T>(chunk_, most_rows_) : scratch.tile<T>(most_rows_, chunk_);
  }

  /// Calls visit(the chunk's first entry).
  template <class Visit>
  void for_each_chunk(const Visit& visit) const {
    for (std::int64_t begin = 0; begin < length_; begin += chunk_) {
      visit(begin);
    }
  }

  /// The corner of `tile` that the chunk from entry `begin` fills.
  template <class T>
  [[nodiscard]] Tile<T> fit(Tile<T> tile, std::int64_t begin) const {
    const std::int64_t entries = std::min(chunk_, length_ - begin);
    return across_ ? tile.first(entries, group_.rows) : tile.first(group_.rows, entries);
  }

  /// The chunk from entry `begin` of an operand's rows, oriented like a tile.
  [[nodiscard]] Strided<2> part(const Strided<1>& row, int operand, std::int64_t begin) const {
    const Strided<2> matrix = corner(group_.of(row, operand), 0, begin);
    return across_ ? transposed(matrix) : matrix;
  }

 private:
  Groups groups_;
  typename Groups::Group group_{};
  bool across_;
  std::int64_t most_rows_, chunk_, length_;
};

/// The shape of a tile, were there that many rows and entries.
inline Plan ideal_row_tile(std::int64_t length, Direction direction) {
  // Tiles grow to the first size, which fits the L1 cache, by taking more rows, and to the second,
  // which fits the L2 cache, by taking more of each row.
  constexpr std::int64_t kSmallTile = 1 << 12;
  constexpr std::int64_t kLargeTile = 1 << 17;
  constexpr std::int64_t kMinRowsAcross = 64;
  constexpr std::int64_t kLongRowsAcross = 512;

  const std::int64_t fitting = kSmallTile / round_up(length, kWidestVector);
  std::int64_t rows = std::max<std::int64_t>(fitting, 1);
  if (direction == kAcross) {
    // Rows that must be read twice anyway are read in runs long enough for the prefetcher.
    const bool read_twice = length > kLargeTile / kMinRowsAcross;
    rows =
        read_twice ? kLongRowsAcross : std::max(fitting - fitting % kWidestVector, kMinRowsAcross);
  }
  return {.rows = rows, .cols = kLargeTile / rows, .variant = direction};
}

/// `kInput` is the operand whose strides decide the direction; the problem's first.
template <template <class> class Worker, auto kInput, class Problem>
std::vector<Config> row_tile_configs(const Problem& problem, const Device& device) {
  using Groups = RowGroups<Problem::kOperands>;
  constexpr std::int64_t kShortRow = 32;
  constexpr double kElementsPerThread = 1 << 14;

  const auto config_for = [&](Direction direction, const char* threading, std::int64_t workers) {
    Plan plan = ideal_row_tile(problem.length, direction);
    plan.rows = std::min(plan.rows, Groups::longest(problem.rows));
    plan.cols = std::min(plan.cols, problem.length);
    plan.workers = std::min(workers, Groups(problem.rows, plan.rows).count());
    const std::string name = concat(direction == kAcross ? "across" : "along", threading);
    return with_float_type(problem.out.dtype,
                           [&]<class T>(T) { return make_config<Worker<T>>(name, problem, plan); });
  };

  const double elements = static_cast<double>(problem.rows.count) * problem.length;
  const std::int64_t workers = workers_for(elements, kElementsPerThread, device);
  const bool can_go_across = Groups::longest(problem.rows) >= 4;
  const bool rows_are_nearer = std::abs(Groups::row_strides(problem.rows)[0]) == 1 &&
                               std::abs((problem.*kInput).stride[0]) != 1;
  const bool across = can_go_across && (rows_are_nearer || problem.length < kShortRow);

  const Direction best = across ? kAcross : kAlong;
  std::vector result{config_for(best, "", workers), config_for(best, "_serial", 1)};
  if (can_go_across) result.push_back(config_for(across ? kAlong : kAcross, "", workers));
  return result;
}

template <template <class> class Worker, class Problem>
void run_row_tiles(const Problem& problem, const Config& config, std::byte* workspace,
                   const Device&) {
  const Plan plan = Plan::from(config);
  const std::int64_t tasks = RowGroups<Problem::kOperands>(problem.rows, plan.rows).count();
  with_float_type(problem.out.dtype,
                  [&]<class T>(T) { run_tasks<Worker<T>>(problem, plan, workspace, tasks); });
}

}  // namespace kops::cpu
