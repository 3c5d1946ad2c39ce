// Softmax of contiguous rows that fit the cache, with no bias or mask. Each row is read from memory
// once. A task runs `plan.rows` of them through the pipeline of simd/softmax_rows.hpp.
#include <algorithm>

#include "core/kernel.hpp"
#include "core/softmax_problem.hpp"
#include "cpu/host.hpp"
#include "cpu/plan.hpp"
#include "cpu/row_groups.hpp"

namespace kops::cpu {
namespace {

using Problem = SoftmaxProblem;
using Groups = RowGroups<Problem::kOperands>;

/// Shorter rows are faster with vectors that run across them.
constexpr std::int64_t kMinLength = 32;
constexpr std::int64_t kMaxLength = 1 << 17;
constexpr double kElementsPerThread = 1 << 15;
/// Filling and draining the pipeline costs about as much as one more row.
constexpr std::int64_t kRowsPerTask = 64;
constexpr std::int64_t kTasksPerWorker = 4;
/// A result this large leaves the caches anyway, so streaming it saves reading its lines first.
constexpr double kStreamedBytes = 1 << 24;
/// The ends of a row are not streamed.
constexpr std::int64_t kMinStreamedRowBytes = 8 * kLineBytes;

/// The values of Plan::variant.
enum Stores : std::uint8_t { kCached, kStreamed };

/// In place, the lines are in the cache already.
bool can_stream(const Problem& problem) {
  return problem.out.data != problem.x.data &&
         is_aligned(problem.out.data, size_of(problem.out.dtype));
}

template <class T>
class Worker {
 public:
  Worker(const Problem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        groups_(problem.rows, plan.rows),
        streams_(plan.variant == kStreamed && can_stream(problem)),
        spare_(scratch.tile<T>(2, problem.length)) {}

  void operator()(std::int64_t task) const {
    const Groups::Group group = groups_[task];
    simd<T>().softmax_rows({.x = group.of(problem_.x, Problem::kX),
                            .out = group.of(problem_.out, Problem::kOut),
                            .count = group.rows,
                            .spare = spare_,
                            .scale = static_cast<T>(problem_.scale),
                            .log = problem_.log,
                            .streams = streams_});
  }

 private:
  const Problem& problem_;
  Groups groups_;
  bool streams_;
  Tile<T> spare_;
};

const char* reject(const Problem& problem, const Device&) {
  if (problem.bias || problem.mask) return "takes no bias or mask";
  if (problem.length < kMinLength) return "the rows are too short";
  if (problem.length > kMaxLength) return "the rows do not fit the cache";
  if (problem.x.stride[0] != 1 || problem.out.stride[0] != 1) return "needs contiguous rows";
  return nullptr;
}

std::vector<Config> configs(const Problem& problem, const Device& device) {
  const auto config = [&](const char* name, std::int64_t workers, Stores stores) {
    const std::int64_t tasks = workers == 1 ? 1 : workers * kTasksPerWorker;
    const Plan plan{.workers = std::min(workers, problem.rows.count),
                    .rows = std::min(ceil_div(problem.rows.count, tasks), kRowsPerTask),
                    .variant = stores};
    return with_float_type(problem.out.dtype,
                           [&]<class T>(T) { return make_config<Worker<T>>(name, problem, plan); });
  };
  const double elements = static_cast<double>(problem.rows.count) * problem.length;
  const std::int64_t workers = workers_for(elements, kElementsPerThread, device);
  std::vector result{config("cached", workers, kCached), config("serial", 1, kCached)};

  const std::int64_t size = size_of(problem.out.dtype);
  if (problem.length * size >= kMinStreamedRowBytes) {
    const bool best = elements * size >= kStreamedBytes;
    result.insert(best ? result.begin() : result.end(), config("streamed", workers, kStreamed));
  }
  return result;
}

void launch(const Problem& problem, const Config& config, std::byte* workspace, const Device&) {
  const Plan plan = Plan::from(config);
  const std::int64_t tasks = Groups(problem.rows, plan.rows).count();
  with_float_type(problem.out.dtype,
                  [&]<class T>(T) { run_tasks<Worker<T>>(problem, plan, workspace, tasks); });
}

}  // namespace

extern const Kernel<Problem> kPipelinedSoftmax{
    .name = "pipelined", .reject = reject, .configs = configs, .launch = launch};

}  // namespace kops::cpu
