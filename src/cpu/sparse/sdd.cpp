// The layout's blocks of a dense product. Takes any problem.
//
// A task owns a block column, and sums `plan.rows` rows of its blocks at a time. For each slice of
// `plan.depth` along k it packs the column's panel of `b`, which stays in the L1 cache while each
// block's rows of `a` stream past. Where only `b` is contiguous along k, the two change places.
#include <algorithm>
#include <utility>

#include "core/kernel.hpp"
#include "core/sparse_matmul_problem.hpp"
#include "cpu/sparse/products.hpp"

namespace kops::cpu {
namespace {

/// The product itself, or transposed(out) = transposed(b) @ transposed(a).
struct Work {
  explicit Work(const SddProblem& given) : problem(given), lines(given.layout->by_column.lines) {
    if (problem.a.stride[3] == 1 || problem.b.stride[2] != 1) return;
    lines = given.layout->by_row.lines;
    std::swap(problem.a, problem.b);
    for (Strided<4>* tensor : {&problem.a, &problem.b, &problem.out}) {
      std::swap(tensor->stride[2], tensor->stride[3]);
    }
  }

  [[nodiscard]] std::int64_t task_count() const {
    return problem.batch * problem.heads * lines.count;
  }

  SddProblem problem;
  /// The block columns of `problem`.
  BlockLines lines;
};

template <class T>
class Worker {
 public:
  Worker(const Work& work, const Plan& plan, Scratch& scratch)
      : problem_(work.problem),
        lines_(work.lines),
        size_(lines_.block_size),
        packing_(plan.variant),
        a_(packing_, size_, plan.depth, scratch),
        panel_(scratch.tile<T>(plan.depth, size_)),
        sums_(scratch.tile<T>(plan.rows, size_)) {}

  void operator()(std::int64_t task) {
    line_ = static_cast<int>(task % lines_.count);
    head_ = task / lines_.count % problem_.heads;
    entry_ = task / lines_.count / problem_.heads;
    packed_from_ = -1;
    for_each_chunk(lines_.entries(head_, line_), sums_.rows / size_, [&](auto chunk) {
      if (problem_.k == 0) clear(sums_);
      for (std::int64_t begin = 0; begin < problem_.k; begin += panel_.rows) {
        add_slice(chunk, begin);
      }
      for (int block = chunk.begin; block < chunk.end; ++block) {
        simd<T>().store(matrix_at(problem_.out, entry_, lines_.block_index(head_, block)),
                        sums_of(block - chunk.begin));
      }
    });
  }

 private:
  [[nodiscard]] Tile<T> sums_of(std::int64_t slot) const {
    return sums_.row_range(slot * size_, size_);
  }

  void add_slice(BlockLines::Entries chunk, std::int64_t begin) {
    const std::int64_t depth = std::min(panel_.rows, problem_.k - begin);
    if (std::exchange(packed_from_, begin) != begin) {
      packing_.right(panel_, matrix_at(problem_.b, entry_, head_, begin, line_ * size_), depth);
    }
    for (int block = chunk.begin; block < chunk.end; ++block) {
      const Strided<2> a =
          matrix_at(problem_.a, entry_, head_, lines_.across[block] * size_, begin);
      packing_.multiply(sums_of(block - chunk.begin), a_(a, depth), panel_.operand(), depth,
                        begin > 0);
    }
  }

  const SddProblem& problem_;
  const BlockLines& lines_;
  std::int64_t size_;
  Packing<T> packing_;
  LeftOperands<T> a_;
  Tile<T> panel_, sums_;

  std::int64_t entry_ = 0, head_ = 0;
  int line_ = 0;
  /// Where along k the panel starts. A product of one slice packs it once for the whole line.
  std::int64_t packed_from_ = -1;
};

std::vector<Config> configs(const SddProblem& problem, const Device& device) {
  const Work work(problem);
  const std::int64_t workers =
      product_workers(*problem.layout, problem.batch * problem.heads, problem.k + 1, device);
  const auto config = [&](std::int64_t depth, std::int64_t group) {
    // With several slices, more rows share the cost of packing each.
    const std::int64_t rows = problem.k > depth ? 1024 : work.lines.block_size;
    const Plan plan{
        .workers = workers, .rows = rows, .depth = std::min(depth, problem.k), .variant = group};
    return with_float_type(problem.out.dtype, [&]<class T>(T) {
      return make_config<Worker<T>>(concat(config_prefix(group), "k", depth), work, plan);
    });
  };
  return product_configs(problem.a.dtype, 256, 128, config);
}

void launch(const SddProblem& problem, const Config& config, std::byte* workspace, const Device&) {
  const Work work(problem);
  with_float_type(problem.out.dtype, [&]<class T>(T) {
    run_tasks<Worker<T>>(work, Plan::from(config), workspace, work.task_count());
  });
}

}  // namespace

extern const Kernel<SddProblem> kPanelSdd{.name = "panel", .configs = configs, .launch = launch};

}  // namespace kops::cpu
