// The gradients of flash attention. Takes any problem.
//
// The tiles of P and dS are computed again: `plan.rows` keys by a slice of a block of `plan.cols`
// (head, query) pairs, laid out as in the forward pass.
//   dq [pair, channel] += transposed(dS [key, pair]) @ k [key, channel]
//   dk [key, channel]  += dS [key, pair] @ q [pair, channel]
//   dv [key, channel]  += P [key, pair] @ dout [pair, channel]
// One task owns each element and sums it in a fixed order. With enough key heads for the threads, a
// task takes a whole head in one pass of five products. Otherwise dq has one pass and dk and dv
// another, which makes seven products but many more tasks. The bias and the sinks have their own.
#include <algorithm>
#include <string>

#include "core/kernel.hpp"
#include "cpu/attention/key_pass.hpp"
#include "cpu/attention/padding.hpp"
#include "cpu/attention/query_pass.hpp"
#include "cpu/attention/term_passes.hpp"

namespace kops::cpu {
namespace {

constexpr double kMultiplyAddsPerThread = 1 << 17;

/// The values of Plan::variant.
enum Passes : std::uint8_t { kOnePass, kTwoPasses };

std::int64_t key_heads(const AttentionProblem& problem) {
  return problem.batch * problem.kv_heads;
}

/// One pass wins unless it leaves many threads idle.
bool prefers_one_pass(const AttentionBackwardProblem& problem, std::int64_t workers) {
  constexpr double kCostOfTwoPasses = 1.6;
  // The two ways round differently, so a deterministic call may not ask how many threads there are.
  constexpr std::int64_t kTypicalThreads = 8;
  const std::int64_t threads = problem.deterministic ? kTypicalThreads : workers;
  const std::int64_t tasks = key_heads(problem.forward);
  return static_cast<double>(round_up(tasks, threads)) <= kCostOfTwoPasses * tasks;
}

/// The workspace holds the workers' shares, which every pass fits, the index of a pass, and the
/// sums that the workers of a HeadPass share.
template <class T>
Config make_backward_config(const AttentionBackwardProblem& problem, const Plan& plan) {
  const BackwardWork work(problem, plan);
  const bool one_pass = plan.variant == kOnePass;
  const std::string name =
      concat(one_pass ? "one_pass" : "two_passes", "_q", plan.cols, "_k", plan.rows);
  Config config = std::ranges::max(
      {one_pass ? make_config<HeadPass<T>>(name, work, plan)
                : make_config<QueryPass<T>>(name, work, plan),
       make_config<KeyPass<T>>(name, work, plan), make_config<BiasPass<T>>(name, work, plan)},
      {}, &Config::workspace_size);
  config.workspace_size += QueryBlocks::index_bytes(problem.forward);
  if (one_pass) config.workspace_size += HeadPass<T>::shared_bytes(problem.forward);
  return config;
}

std::vector<Config> configs(const AttentionBackwardProblem& problem, const Device& device) {
  const AttentionProblem& forward = problem.forward;
  const std::int64_t workers = workers_for(multiply_adds(forward), kMultiplyAddsPerThread, device);
  const auto config = [&](Passes passes, std::int64_t pairs, std::int64_t keys) {
    const Plan plan{.workers = passes == kOnePass ? std::min(workers, key_heads(forward)) : workers,
                    .rows = keys,
                    .cols = pairs,
                    .variant = passes};
    return with_float_type(forward.q.dtype,
                           [&]<class T>(T) { return make_backward_config<T>(problem, plan); });
  };
  const Config two_passes = config(kTwoPasses, kSlicePairs, 128);
  if (forward.batch * forward.heads == 0) return {two_passes};

  const std::int64_t pairs = forward.queries.rows > kSlicePairs ? 2 * kSlicePairs : kSlicePairs;
  std::vector result{config(kOnePass, pairs, 128), config(kOnePass, 4 * kSlicePairs, 64)};
  result.insert(prefers_one_pass(problem, workers) ? result.end() : result.begin(), two_passes);
  return result;
}

template <class T>
void run_passes(const AttentionBackwardProblem& problem, const Plan& plan, std::byte* workspace) {
  const AttentionProblem& forward = problem.forward;
  BackwardWork work(problem, plan);
  std::byte* after_shares = workspace + plan.workers * plan.share;
  auto* index = reinterpret_cast<std::int64_t*>(after_shares);
  work.key_sums = after_shares + QueryBlocks::index_bytes(forward);

  const std::int64_t blocks = forward.heads > 0 ? work.query_blocks.index(index) : 0;
  if (plan.variant == kOnePass) {
    run_tasks<HeadPass<T>>(work, plan, workspace, key_heads(forward));
  } else if (forward.kv_heads > 0) {
    run_tasks<QueryPass<T>>(work, plan, workspace, blocks);
    run_tasks<KeyPass<T>>(work, plan, workspace, work.key_owners.index(index));
  }
  if (problem.dbias) {
    run_tasks<BiasPass<T>>(work, plan, workspace, BiasPass<T>::task_count(problem, plan));
  }
  if (problem.dsinks) run_tasks<SinkPass<T>>(work, plan, workspace, forward.heads);
}

void launch(const AttentionBackwardProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  const Plan plan = Plan::from(config);
  clear_padded_gradients(problem, plan.workers);
  with_float_type(problem.forward.q.dtype,
                  [&]<class T>(T) { run_passes<T>(problem, plan, workspace); });
}

}  // namespace

extern const Kernel<AttentionBackwardProblem> kFlashAttentionBackward{
    .name = "flash", .configs = configs, .launch = launch};

}  // namespace kops::cpu
