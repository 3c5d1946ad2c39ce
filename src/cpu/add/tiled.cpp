// out = x + y, one tile of a few thousand elements at a time. Takes any problem.
//
// A tile spans several rows when they are short, or when an operand is contiguous across them and
// so is best read transposed. Rounding an f32 sum to f16 or bf16 equals rounding the exact one.
#include <algorithm>

#include "core/add_problem.hpp"
#include "core/kernel.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"
#include "cpu/row_groups.hpp"

namespace kops::cpu {
namespace {

using Groups = RowGroups<AddProblem::kOperands>;

constexpr std::int64_t kTileElements = 2048;
constexpr std::int64_t kTransposedTileCols = 64;
constexpr double kElementsPerThread = 1 << 15;

template <class T>
class Worker {
 public:
  Worker(const AddProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        groups_(problem.rows, plan.rows),
        sums_(scratch.tile<T>(plan.rows, plan.cols)),
        spare_(scratch.tile<T>(plan.rows, plan.cols)) {}

  void operator()(std::int64_t task) const {
    const std::int64_t chunks = ceil_div(problem_.length, sums_.cols);
    const Groups::Group group = groups_[task / chunks];
    const std::int64_t begin = task % chunks * sums_.cols;
    const auto part = [&](const Strided<1>& row, int operand) {
      return corner(group.of(row, operand), 0, begin);
    };

    const Tile<T> sums = sums_.first(group.rows, std::min(sums_.cols, problem_.length - begin));
    simd<T>().load(sums, part(problem_.x, AddProblem::kX));
    combine_with(Combine::add, sums, part(problem_.y, AddProblem::kY), spare_);
    simd<T>().store(part(problem_.out, AddProblem::kOut), sums);
  }

 private:
  const AddProblem& problem_;
  Groups groups_;
  Tile<T> sums_, spare_;
};

std::vector<Config> configs(const AddProblem& problem, const Device& device) {
  const Groups::Offsets strides = Groups::row_strides(problem.rows);
  const bool transposes = (strides[AddProblem::kX] == 1 && problem.x.stride[0] > 1) ||
                          (strides[AddProblem::kY] == 1 && problem.y.stride[0] > 1);
  const std::int64_t cols =
      std::min(problem.length, transposes ? kTransposedTileCols : kTileElements);
  const std::int64_t rows =
      std::min(Groups::longest(problem.rows), kTileElements / round_up(cols, kWidestVector));
  const double elements = static_cast<double>(problem.rows.count) * problem.length;

  return with_float_type(problem.out.dtype, [&]<class T>(T) {
    const auto config = [&](const char* name, std::int64_t workers) {
      return make_config<Worker<T>>(name, problem, {workers, rows, cols});
    };
    return std::vector{config("threaded", workers_for(elements, kElementsPerThread, device)),
                       config("serial", 1)};
  });
}

void launch(const AddProblem& problem, const Config& config, std::byte* workspace, const Device&) {
  const Plan plan = Plan::from(config);
  const std::int64_t tasks =
      Groups(problem.rows, plan.rows).count() * ceil_div(problem.length, plan.cols);
  with_float_type(problem.out.dtype,
                  [&]<class T>(T) { run_tasks<Worker<T>>(problem, plan, workspace, tasks); });
}

}  // namespace

extern const Kernel<AddProblem> kTiledAdd{.name = "tiled", .configs = configs, .launch = launch};

}  // namespace kops::cpu
