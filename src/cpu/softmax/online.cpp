// Softmax of `plan.rows` rows at a time, in chunks of `plan.cols` entries. Takes any problem.
//
// Vectors run along each row, or across the rows: that suits an axis which is not the innermost,
// and very short rows. A row that fits one chunk is read from memory once. A longer one is read
// twice, first for its maximum and sum, so the workspace does not grow with it.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/softmax_problem.hpp"
#include "cpu/kernels.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"
#include "cpu/row_groups.hpp"

namespace kops::cpu {
namespace {

using Groups = RowGroups<SoftmaxProblem::kOperands>;

/// The values of Plan::variant.
enum Direction : std::uint8_t { kAlong, kAcross };

/// Tiles grow to the first size, which fits the L1 cache, by taking more rows, and to the second,
/// which fits the L2 cache, by taking more of each row.
constexpr std::int64_t kSmallTile = 1 << 12;
constexpr std::int64_t kLargeTile = 1 << 17;
constexpr std::int64_t kMinRowsAcross = 64;
constexpr std::int64_t kLongRowsAcross = 512;
constexpr std::int64_t kShortRow = 32;
constexpr double kElementsPerThread = 1 << 14;

template <class T>
class Worker {
 public:
  Worker(const SoftmaxProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        groups_(problem.rows, plan.rows),
        across_(plan.variant == kAcross),
        chunk_(plan.cols),
        tile_(across_ ? scratch.tile<T>(chunk_, plan.rows) : scratch.tile<T>(plan.rows, chunk_)),
        spare_(problem.bias || problem.mask ? scratch.tile<T>(tile_.rows, tile_.cols) : Tile<T>{}),
        softmax_(across_ ? Per::column : Per::row, plan.rows, scratch),
        terms_(scratch.array<T>(plan.rows)) {}

  void operator()(std::int64_t task) {
    group_ = groups_[task];
    softmax_.reset(group_.rows);
    for (std::int64_t begin = 0; begin < problem_.length; begin += chunk_) {
      softmax_.absorb(load_logits(begin));
    }
    for (std::int64_t begin = 0; begin < problem_.length; begin += chunk_) {
      const Tile<T> result = problem_.log ? log_probabilities(begin) : probabilities(begin);
      simd<T>().store(part(problem_.out, SoftmaxProblem::kOut, begin), result);
    }
  }

 private:
  /// The chunk from entry `begin` of an operand's rows, oriented like the tile.
  [[nodiscard]] Strided<2> part(const Strided<1>& row, int operand, std::int64_t begin) const {
    const Strided<2> matrix = corner(group_.of(row, operand), 0, begin);
    return across_ ? transposed(matrix) : matrix;
  }

  [[nodiscard]] Tile<T> tile_at(std::int64_t begin) const {
    const std::int64_t entries = std::min(chunk_, problem_.length - begin);
    return across_ ? tile_.first(entries, group_.rows) : tile_.first(group_.rows, entries);
  }

  Tile<T> load_logits(std::int64_t begin) {
    const Tile<T> tile = tile_at(begin);
    simd<T>().load(tile, part(problem_.x, SoftmaxProblem::kX, begin));
    scale_by(problem_.scale, tile);
    if (problem_.bias) {
      combine_with(Combine::add, tile, part(problem_.bias, SoftmaxProblem::kBias, begin), spare_);
    }
    if (problem_.mask) {
      combine_with(Combine::mask, tile, part(problem_.mask, SoftmaxProblem::kMask, begin), spare_);
    }
    return tile;
  }

  /// Combines each row's entries with term(row).
  template <class Term>
  void combine_rows(Combine how, Tile<T> tile, const Term& term) {
    for (std::int64_t row = 0; row < group_.rows; ++row) {
      terms_[row] = static_cast<T>(term(row));
    }
    simd<T>().combine(how, tile, softmax_.spread(terms_));
  }

  /// One for a row with nothing kept, whose zeros and -inf are the result already.
  [[nodiscard]] double denominator(std::int64_t row) const {
    return softmax_.sum(row) == 0 ? 1 : softmax_.sum(row);
  }

  Tile<T> probabilities(std::int64_t begin) {
    // After a single chunk the tile still holds the weights.
    if (problem_.length > chunk_) softmax_.weigh(load_logits(begin));
    const Tile<T> tile = tile_at(begin);
    combine_rows(Combine::multiply, tile, [&](std::int64_t row) { return 1 / denominator(row); });
    return tile;
  }

  Tile<T> log_probabilities(std::int64_t begin) {
    const Tile<T> tile = load_logits(begin);
    // Two steps, since a large shift would swallow the logarithm.
    combine_rows(Combine::add, tile, [&](std::int64_t row) { return -softmax_.shift(row); });
    combine_rows(Combine::add, tile, [&](std::int64_t row) { return -std::log(denominator(row)); });
    return tile;
  }

  const SoftmaxProblem& problem_;
  Groups groups_;
  Groups::Group group_{};
  bool across_;
  std::int64_t chunk_;
  Tile<T> tile_, spare_;
  OnlineSoftmax<T> softmax_;
  T* terms_;
};

/// The rows that a tile should take, were there that many.
std::int64_t tile_rows(std::int64_t length, Direction direction) {
  const std::int64_t fitting = kSmallTile / round_up(length, kWidestVector);
  if (direction == kAlong) return std::max<std::int64_t>(fitting, 1);
  // Rows that must be read twice anyway are read in runs long enough for the prefetcher.
  if (length > kLargeTile / kMinRowsAcross) return kLongRowsAcross;
  return std::max(fitting - fitting % kWidestVector, kMinRowsAcross);
}

Config config_for(const SoftmaxProblem& problem, Direction direction, const char* threading,
                  std::int64_t workers) {
  const std::int64_t wanted = tile_rows(problem.length, direction);
  const std::int64_t rows = std::min(wanted, Groups::longest(problem.rows));
  const Plan plan{.workers = std::min(workers, Groups(problem.rows, rows).count()),
                  .rows = rows,
                  .cols = std::min(problem.length, kLargeTile / wanted),
                  .variant = direction};
  const std::string name = concat(direction == kAcross ? "across" : "along", threading);
  return with_float_type(problem.x.dtype,
                         [&]<class T>(T) { return make_config<Worker<T>>(name, problem, plan); });
}

std::vector<Config> configs(const SoftmaxProblem& problem, const Device& device) {
  const double elements = static_cast<double>(problem.rows.count) * problem.length;
  const std::int64_t workers = workers_for(elements, kElementsPerThread, device);

  const bool can_go_across = Groups::longest(problem.rows) >= 4;
  const bool rows_are_nearer =
      std::abs(Groups::row_strides(problem.rows)[SoftmaxProblem::kX]) == 1 &&
      std::abs(problem.x.stride[0]) != 1;
  const bool across = can_go_across && (rows_are_nearer || problem.length < kShortRow);

  const Direction best = across ? kAcross : kAlong;
  std::vector result{config_for(problem, best, "", workers),
                     config_for(problem, best, "_serial", 1)};
  if (can_go_across) result.push_back(config_for(problem, across ? kAlong : kAcross, "", workers));
  return result;
}

void launch(const SoftmaxProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  const Plan plan = Plan::from(config);
  const std::int64_t tasks = Groups(problem.rows, plan.rows).count();
  with_float_type(problem.x.dtype,
                  [&]<class T>(T) { run_tasks<Worker<T>>(problem, plan, workspace, tasks); });
}

}  // namespace

constinit const Kernel<SoftmaxProblem> kOnlineSoftmax{
    .name = "online", .configs = configs, .launch = launch};

}  // namespace kops::cpu
