// How a kernel divides its work among threads and its workspace among them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "core/device.hpp"
#include "cpu/scratch.hpp"
#include "cpu/thread_pool.hpp"

namespace kops::cpu {

/// The knobs of every CPU kernel: the shape of a task's block, and the threads that run the tasks.
struct Plan {
  std::int64_t workers = 1;
  std::int64_t rows = 0, cols = 0, depth = 0;
  /// A choice of the kernel's own.
  std::int64_t variant = 0;
  /// The bytes of workspace that belong to each worker.
  std::int64_t share = 0;

  static Plan from(const Config& config) {
    const auto& knobs = config.knobs;
    return {knobs[0], knobs[1], knobs[2], knobs[3], knobs[4], knobs[5]};
  }

  /// The rest of a workspace, which a kernel may add for all its workers to use.
  [[nodiscard]] std::byte* after_shares(std::byte* workspace) const {
    return workspace + workers * share;
  }
};

/// As many threads as can each have `grain` of the work.
inline std::int64_t workers_for(double work, double grain, const Device& device) {
  return static_cast<std::int64_t>(std::clamp<double>(work / grain, 1, device.info().processors));
}

/// Calls function(T{}), where T is the type that sums of a float type run in.
template <class Function>
auto with_float_type(DType dtype, const Function& function) {
  return dtype == DType::f64 ? function(double{}) : function(float{});
}

// A Worker is constructed from (problem, plan, scratch), where it only takes its buffers, and runs
// a task when called with its number.

/// The config whose workspace holds the buffers of all its workers.
template <class Worker, class Problem>
Config make_config(std::string name, const Problem& problem, const Plan& plan) {
  Scratch scratch;
  [[maybe_unused]] const Worker measured(problem, plan, scratch);
  return {std::move(name),
          {plan.workers, plan.rows, plan.cols, plan.depth, plan.variant, scratch.used()},
          static_cast<std::size_t>(plan.workers * scratch.used())};
}

/// Runs tasks 0 to `count` - 1. Threads claim them in batches, which is cheaper than one by one and
/// keeps each thread on neighbouring memory; there are still enough batches to even out the load.
template <class Worker, auto kParallelFor = parallel_for, class Problem>
void run_tasks(const Problem& problem, const Plan& plan, std::byte* workspace, std::int64_t count) {
  constexpr std::int64_t kBatchesPerWorker = 32;
  const std::int64_t size = std::max<std::int64_t>(count / (plan.workers * kBatchesPerWorker), 1);
  const auto run_batch = [&](std::int64_t batch, std::int64_t worker_number) {
    Scratch scratch(workspace + worker_number * plan.share);
    Worker worker(problem, plan, scratch);
    const std::int64_t end = std::min((batch + 1) * size, count);
    for (std::int64_t task = batch * size; task < end; ++task) {
      worker(task);
    }
  };
  kParallelFor(ceil_div(count, size), plan.workers, std::cref(run_batch));
}

}  // namespace kops::cpu
