// The gradient of the sparse softmax, a strip at a time. Takes any problem.
#include "core/sparse_softmax_problem.hpp"
#include "cpu/kernels.hpp"
#include "cpu/sparse/strip.hpp"

namespace kops::cpu {
namespace {

template <class T>
class Worker {
 public:
  Worker(const SparseSoftmaxBackwardProblem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        plan_(plan),
        gradients_(scratch.tile<T>(kStripRows, plan.cols)),
        weights_(scratch.tile<T>(kStripRows, plan.cols)),
        dots_(scratch.tile<T>(1, kStripRows)) {}

  void operator()(std::int64_t task) const {
    const Strip strip(problem_, plan_, task);
    clear(dots_);
    strip.for_each_chunk([&](Strip::Chunk chunk) { add_dots(load(strip, chunk)); });
    scale_by(-1, dots_);

    strip.for_each_chunk([&](Strip::Chunk chunk) {
      const Tile<T> dx = strip.is_one_chunk() ? strip.fit(gradients_, chunk) : load(strip, chunk);
      simd<T>().combine(Combine::add, dx, Operand<T>::per_row(dots_.data));
      simd<T>().combine(Combine::multiply, dx, weights_.operand());
      scale_by(problem_.scale, dx);
      strip.store(problem_.dx, chunk, dx);
    });
  }

 private:
  /// Loads both inputs, and returns `dout`.
  [[nodiscard]] Tile<T> load(const Strip& strip, Strip::Chunk chunk) const {
    strip.load(weights_, problem_.out, chunk);
    return strip.load(gradients_, problem_.dout, chunk);
  }

  void add_dots(Tile<T> dout) const {
    for (int row = 0; row < kStripRows; ++row) {
      simd<T>().add_dots({dots_.data + row, 1, 1, 0}, dout.row_range(row, 1).operand(),
                         weights_.row_range(row, 1).operand(), dout.cols);
    }
  }

  const SparseSoftmaxBackwardProblem& problem_;
  const Plan& plan_;
  /// `dout`, which becomes `dx`; and `out`.
  Tile<T> gradients_, weights_;
  /// sum(out * dout) of each row.
  Tile<T> dots_;
};

}  // namespace

constinit const Kernel<SparseSoftmaxBackwardProblem> kStripSoftmaxBackward{
    .name = "strip", .configs = strip_configs<Worker>, .launch = run_strips<Worker>};

}  // namespace kops::cpu
