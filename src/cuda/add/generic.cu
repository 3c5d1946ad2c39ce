// out = x + y for any strides, alignment and float type: one element a thread and step.
#include "core/add_problem.hpp"
#include "core/kernel.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 256;

template <class Value>
__global__ void add_elements(const __grid_constant__ AddProblem problem) {
  const std::int64_t count = problem.rows.count * problem.length;
  for (std::int64_t index = grid_thread(); index < count; index += grid_threads()) {
    const auto row = problem.rows.offsets(index / problem.length);
    const std::int64_t column = index % problem.length;
    const auto x = load<Value>(problem.x.shifted(row[AddProblem::kX]), column);
    const auto y = load<Value>(problem.y.shifted(row[AddProblem::kY]), column);
    store(x + y, problem.out.shifted(row[AddProblem::kOut]), column);
  }
}

void run(const AddProblem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  const auto blocks = ceil_div<std::int64_t>(problem.rows.count * problem.length, kThreads);
  launch(problem.out.dtype == DType::f64 ? add_elements<double> : add_elements<float>,
         {striding_blocks(blocks, device), kThreads}, device, problem);
}

}  // namespace

extern const Kernel<AddProblem> kAddGeneric{.name = "generic", .launch = run, .fallback = true};

}  // namespace kops::cuda
