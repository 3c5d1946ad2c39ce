// Flash attention. Takes any problem.
//
// A task owns a block of `plan.cols` (head, query) pairs, and walks the keys that they see, or a
// piece of those, in tiles of `plan.rows`. Each tile is loaded once and meets the block a slice at
// a time. Scores are held with one pair to a column:
//   scores [key, pair]     = k [key, channel] @ q [channel, pair]
//   out    [pair, channel] += transposed(weights [key, pair]) @ v [key, channel]
// So keys and values need no transposition, and the softmax never adds across a vector's lanes.
// The weights stay in f32 (f64 for f64), unless bf16 dot instructions take them.
//
// Under a layout, tiles gather the blocks that their queries keep. So no hidden block is read or
// computed, and nothing needs masking.
#include <algorithm>

#include "core/kernel.hpp"
#include "cpu/attention/block_parts.hpp"
#include "cpu/attention/block_rows.hpp"
#include "cpu/attention/key_split.hpp"
#include "cpu/attention/padding.hpp"
#include "cpu/attention/scorer.hpp"
#include "cpu/attention/weighted_sums.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/operands.hpp"
#include "cpu/plan.hpp"

namespace kops::cpu {
namespace {

constexpr double kMultiplyAddsPerThread = 1 << 19;
constexpr std::int64_t kLargeBlockPairs = 256;
constexpr std::int64_t kShortestPiece = 512;

template <class T>
struct Work {
  Work(const QueryBlocks& query_blocks, std::int64_t count, const Plan& plan, std::byte* pieces)
      : blocks(query_blocks),
        split(blocks.problem,
              {.blocks = count,
               .pairs = most_pairs(blocks.problem, plan),
               .shortest_piece = kShortestPiece},
              pieces) {}

  static std::int64_t most_pairs(const AttentionProblem& problem, const Plan& plan) {
    const std::int64_t group = problem.heads / problem.kv_heads;
    return std::min(std::min(problem.queries.max_length, plan.cols) * group, plan.cols);
  }

  const QueryBlocks& blocks;
  KeySplit<T> split;
};

template <class T>
class Worker {
 public:
  Worker(const Work<T>& work, const Plan& plan, Scratch& scratch)
      : work_(work),
        plan_(plan),
        problem_(work.blocks.problem),
        scorer_(problem_, plan, scratch),
        k_(scratch.tile<T>(plan.rows, problem_.head_size)),
        v_(scratch.tile<T>(plan.rows, problem_.value_size)),
        softmax_(Per::column, plan.cols, scratch),
        own_(plan.cols, problem_.value_size, scratch) {}

  void operator()(std::int64_t task) {
    const std::int64_t number = work_.split.block_of(task);
    const QueryBlock block = work_.blocks[number];
    work_.split.run(task, block, own_, [&](RowRange keys, const WeightedSums<T>& sums) {
      scorer_.start(block);
      // A worker takes its tasks in runs, so the next block is likely to be its own.
      if (number + 1 < work_.blocks.count()) {
        multiplier_.prefetch_block(block, work_.blocks[number + 1], plan_.rows);
      }
      multiplier_.prefetch_queries(problem_.out, block, problem_.value_size);
      attend(block, keys, sums);
    });
  }

 private:
  void attend(const QueryBlock& block, RowRange wanted, const WeightedSums<T>& sums) {
    softmax_.reset(block.size());
    clear(sums.values.row_range(0, block.size()));
    const BlockParts parts(problem_, block, wanted, plan_.rows);
    parts.for_each_tile([&](const QueryBlock& part, const KeyTile& keys, const KeyTile& next) {
      const Tile<T> k = multiplier_.summed_over_channels(problem_.k, part, keys, k_);
      const Tile<T> v = multiplier_.summed_over_keys(problem_.v, part, keys, v_);
      multiplier_.prefetch_keys(part, keys, next);
      for_each_part(part, kSlicePairs,
                    [&](const QueryBlock& slice) { accumulate(slice, keys, k, v, sums.values); });
    });
    sums.record(softmax_, block.size());
  }

  void accumulate(const QueryBlock& slice, const KeyTile& keys, Tile<T> k, Tile<T> v,
                  Tile<T> values) {
    const std::int64_t first_pair = scorer_.focus(slice);
    const Tile<T> scores = scorer_.multiply(k);
    scorer_.finish(scores, keys);

    const Tile<T> out = values.row_range(first_pair, slice.size());
    if (softmax_.absorb(scores, first_pair)) {
      simd_.combine(Combine::multiply, out,
                    Operand<T>::per_row(softmax_.corrections() + first_pair));
    }
    if (problem_.dropout) simd_.combine(Combine::multiply, scores, scorer_.dropout_factors(keys));
    const Tile<T> weights = multiplier_.summed_over_rows(scores, scores);
    multiplier_.multiply(out, weights.operand().transposed(), v, true);
  }

  const Work<T>& work_;
  const Plan& plan_;
  const AttentionProblem& problem_;
  const Primitives<T>& simd_ = simd<T>();
  Scorer<T> scorer_;
  const Multiplier<T>& multiplier_ = scorer_.multiplier();
  Tile<T> k_, v_;
  OnlineSoftmax<T> softmax_;
  WeightedSums<T> own_;
};

/// The workspace holds the workers' shares, the index of the blocks, and the sums of the pieces.
template <class T>
Config make_flash_config(const AttentionProblem& problem, const Plan& plan) {
  const QueryBlocks blocks(problem, plan.cols);
  const Work<T> work(blocks, blocks.fewest(), plan, nullptr);
  Config config = make_config<Worker<T>>(concat("q", plan.cols, "_k", plan.rows), work, plan);
  config.workspace_size += QueryBlocks::index_bytes(problem) + work.split.bytes();
  return config;
}

/// Larger blocks load each key less often, but there must be enough of them for many threads. The
/// size changes the order of the sums, so it may not follow the real number of threads.
std::int64_t best_block_pairs(const AttentionProblem& problem) {
  const Sequences& queries = problem.queries;
  const std::int64_t pairs = (queries.packed ? 1 : problem.batch) * queries.rows * problem.heads;
  std::int64_t size = kLargeBlockPairs;
  while (size > kSlicePairs && (pairs < size * kMaxSplitTasks || queries.rows <= size / 2)) {
    size /= 2;
  }
  return size;
}

std::vector<Config> configs(const AttentionProblem& problem, const Device& device) {
  const std::int64_t workers = workers_for(multiply_adds(problem), kMultiplyAddsPerThread, device);
  const auto config = [&](std::int64_t pairs, std::int64_t keys) {
    return with_float_type(problem.q.dtype, [&]<class T>(T) {
      return make_flash_config<T>(problem, {.workers = workers, .rows = keys, .cols = pairs});
    });
  };
  const std::int64_t pairs = best_block_pairs(problem);
  const std::int64_t other = pairs == kLargeBlockPairs ? kSlicePairs : kLargeBlockPairs;
  return {config(pairs, 128), config(pairs, KeyTile::kMaxKeys), config(pairs, 64),
          config(other, 128)};
}

void launch(const AttentionProblem& problem, const Config& config, std::byte* workspace,
            const Device&) {
  const Plan plan = Plan::from(config);
  clear_padded_queries(problem, plan.workers);
  std::byte* index = workspace + plan.workers * plan.share;
  QueryBlocks blocks(problem, plan.cols);
  const std::int64_t count = blocks.index(reinterpret_cast<std::int64_t*>(index));
  with_float_type(problem.q.dtype, [&]<class T>(T) {
    const Work<T> work(blocks, count, plan, index + QueryBlocks::index_bytes(problem));
    run_tasks<Worker<T>>(work, plan, workspace, work.split.tasks());
  });
}

}  // namespace

extern const Kernel<AttentionProblem> kFlashAttention{
    .name = "flash", .configs = configs, .launch = launch};

}  // namespace kops::cpu
