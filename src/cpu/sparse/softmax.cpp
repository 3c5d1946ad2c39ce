// Softmax over the stored entries of each row, a strip at a time. Takes any problem.
#include <numeric>

#include "core/kernel.hpp"
#include "core/sparse_softmax_problem.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/sparse/strip.hpp"

namespace kops::cpu {
namespace {

template <class T>
class Worker {
 public:
  Worker(const SparseSoftmaxProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        plan_(plan),
        tile_(scratch.tile<T>(kStripRows, plan.cols)),
        spare_(scratch.tile<T>(kStripRows, problem.layout->block_size())),
        softmax_(Per::row, kStripRows, scratch),
        factors_(scratch.array<T>(kStripRows)),
        columns_(scratch.array<T>(spare_.cols)) {}

  void operator()(std::int64_t task) {
    const Strip strip(problem_, plan_, task);
    std::iota(columns_, columns_ + spare_.cols, T{0});
    softmax_.reset(kStripRows);
    strip.for_each_chunk([&](Strip::Chunk chunk) { softmax_.absorb(load_logits(strip, chunk)); });

    for (int row = 0; row < kStripRows; ++row) {
      const auto sum = softmax_.sum(row);
      factors_[row] = static_cast<T>(sum == 0 ? problem_.hidden_row : 1 / sum);
    }
    strip.for_each_chunk([&](Strip::Chunk chunk) {
      if (!strip.is_one_chunk()) softmax_.weigh(load_logits(strip, chunk));
      simd<T>().combine(Combine::multiply, strip.fit(tile_, chunk), softmax_.spread(factors_));
      strip.store(problem_.out, chunk, tile_);
    });
  }

 private:
  [[nodiscard]] Tile<T> load_logits(const Strip& strip, Strip::Chunk chunk) const {
    const Tile<T> logits = strip.load(tile_, problem_.x, chunk);
    scale_by(problem_.scale, logits);
    strip.for_each_block(logits, chunk,
                         [&](Tile<T> part, std::int64_t j) { apply_terms(strip, part, j); });
    return logits;
  }

  /// For a block's part of the strip, which starts at column `j`.
  void apply_terms(const Strip& strip, Tile<T> part, std::int64_t j) const {
    const auto term = [&](const Strided<4>& dense) {
      return matrix_at(dense, strip.entry(), strip.head(), strip.first_row(), j);
    };
    if (problem_.bias) combine_with(Combine::add, part, term(problem_.bias), spare_);
    if (problem_.key_bias) {
      Strided<2> repeated = corner(problem_.key_bias, strip.entry(), j);
      repeated.stride[0] = 0;
      combine_with(Combine::add, part, repeated, spare_);
    }
    if (problem_.mask) combine_with(Combine::mask, part, term(problem_.mask), spare_);
    hide_above(strip.first_row() + problem_.diagonal - j, part);
  }

  /// Hides the entries whose column less their row exceeds `diagonal`.
  void hide_above(std::int64_t diagonal, Tile<T> part) const {
    if (diagonal >= part.cols - 1) return;
    simd<T>().apply_positions(part, {.queries = columns_,
                                     .slopes = nullptr,
                                     .distance = 0,
                                     .min_offset = -kStripRows,
                                     .max_offset = static_cast<T>(diagonal)});
  }

  const SparseSoftmaxProblem& problem_;
  const Plan& plan_;
  Tile<T> tile_, spare_;
  OnlineSoftmax<T> softmax_;
  /// One value for each row.
  T* factors_;
  /// 0, 1, 2 and so on, across a block.
  T* columns_;
};

}  // namespace

extern const Kernel<SparseSoftmaxProblem> kStripSoftmax{
    .name = "strip", .configs = strip_configs<Worker>, .launch = run_strips<Worker>};

}  // namespace kops::cpu
