// The gradient of the sparse softmax, a strip at a time. Takes any problem.
#include "core/kernel.hpp"
#include "core/sparse_softmax_problem.hpp"
#include "cpu/softmax_gradient.hpp"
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
        gradient_(Per::row, kStripRows, scratch) {}

  void operator()(std::int64_t task) {
    const Strip strip(problem_, plan_, task);
    gradient_.reset(kStripRows);
    strip.for_each_chunk(
        [&](Strip::Chunk chunk) { gradient_.absorb(load(strip, chunk), weights_); });

    strip.for_each_chunk([&](Strip::Chunk chunk) {
      const Tile<T> dx = strip.is_one_chunk() ? strip.fit(gradients_, chunk) : load(strip, chunk);
      gradient_.differentiate(dx, weights_);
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

  const SparseSoftmaxBackwardProblem& problem_;
  const Plan& plan_;
  /// `dout`, which becomes `dx`; and `out`.
  Tile<T> gradients_, weights_;
  SoftmaxGradient<T> gradient_;
};

}  // namespace

extern const Kernel<SparseSoftmaxBackwardProblem> kStripSoftmaxBackward{
    .name = "strip", .configs = strip_configs<Worker>, .launch = run_strips<Worker>};

}  // namespace kops::cpu
