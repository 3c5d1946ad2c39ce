// Attention forward for few queries and many keys, with every option: what sm80_decode declines.
//
// Shapes: those of sm80_mma, with up to 64 expected rows (queries times heads) for each key head.
//
// Tiling: a block takes all the rows of one key head and a piece of their keys (sm80_kernel.cuh).
// The device cuts the pieces from the real lengths (sm80_work.cuh), so ragged batches balance and a
// captured graph follows sequences as they grow. A second kernel merges the pieces in a fixed
// order.
//
// Limits: a sequence with more rows than a tile is right, but has one block for each key head.
#include "core/kernel.hpp"
#include "cuda/attention/sm80_results.cuh"

namespace kops::cuda {
namespace sm80 {
namespace {

constexpr int kMaxDecodeRows = 64;
/// Every block reads all the lengths to find its piece. Larger batches fill the GPU as they are.
constexpr int kMaxSplitBatch = 512;

/// A block takes one row of one key head, and a thread one channel.
__global__ void __launch_bounds__(256) merge_pieces(const __grid_constant__ Arguments args) {
  constexpr int kAtOnce = 16;  // loads in flight, since the time goes to their latency
  const AttentionProblem& problem = args.problem;
  const Splits& splits = args.splits;
  const auto piece_slots = static_cast<unsigned>(problem.kv_heads * splits.rows);
  const auto index = static_cast<int>(blockIdx.x / piece_slots);
  const auto slot = static_cast<int>(blockIdx.x % piece_slots);
  ptx::follow_previous_kernel();

  const Interval pieces = splits.pieces[index];
  const Sequence sequence(args, index);
  if (pieces.size() == 1 || slot % splits.rows >= sequence.rows) return;

  PartialSum total = {-kInfinity<float>, 0};
  float output = 0;
  for (int first = pieces.begin; first < pieces.end; first += kAtOnce) {
    PartialSum parts[kAtOnce];
    float values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const std::int64_t at = std::int64_t{min(first + i, pieces.end - 1)} * piece_slots + slot;
      parts[i] = splits.sums[at];
      values[i] = splits.values[at * problem.value_size + threadIdx.x];
    }
    float top = total.reference;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      top = fmaxf(top, parts[i].reference);
    }
    const float kept = total.weight_under(top);
    total = {top, kept * total.sum};
    output = weighted(kept, output);
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float weight = first + i < pieces.end ? parts[i].weight_under(top) : 0;
      total.sum += weight * parts[i].sum;
      output += weighted(weight, values[i]);
    }
  }

  const Row row(args, slot / splits.rows, slot % splits.rows);
  const float result = weighted(finish_row(problem, sequence.index, row.head,
                                           sequence.q_start + row.query, total, threadIdx.x == 0),
                                output);
  const int query = sequence.q_start + row.query;
  if (problem.out.dtype == DType::f16) {
    *problem.out.typed_at<__half>(index, query, row.head, threadIdx.x) = __float2half_rn(result);
  } else {
    *problem.out.typed_at<__nv_bfloat16>(index, query, row.head, threadIdx.x) =
        __float2bfloat16_rn(result);
  }
}

std::int64_t rows_of(const AttentionProblem& problem, std::int64_t queries) {
  return queries * (problem.heads / problem.kv_heads);
}

const char* reject_decode(const AttentionProblem& problem, const Device& device) {
  if (const char* reason = reject_problem(problem, device)) return reason;
  const bool few = rows_of(problem, problem.queries.expected_length) <= kMaxDecodeRows;
  return few ? nullptr : "it takes up to 64 query rows for each key head";
}

/// Where a config's Splits lie in the workspace, in bytes. The values come first.
struct SplitLayout {
  std::int64_t rows, pieces, sums_at, pieces_at, size;

  SplitLayout(const AttentionProblem& problem, const Tiling& tiling, std::int64_t target)
      : rows(clamp_to<std::int64_t>(rows_of(problem, problem.queries.rows), 1, tiling.rows)),
        pieces(target + problem.batch) {
    const std::int64_t slots = pieces * problem.kv_heads * rows;
    sums_at = slots * problem.value_size * std::int64_t{sizeof(float)};
    pieces_at = sums_at + slots * std::int64_t{sizeof(PartialSum)};
    size = pieces_at + problem.batch * std::int64_t{sizeof(Interval)};
  }
};

std::int64_t choose_tiling(const AttentionProblem& problem, const Device& device) {
  const auto suits = [&](const Tiling& tiling) {
    return tiling.general && fits(tiling, problem, device);
  };
  return std::ranges::find_if(kTilings, suits) - kTilings.begin();
}

enum Knob : std::uint8_t { kTilingIndex, kTarget };

/// Splits are named by the waves of blocks that they aim at.
std::vector<Config> decode_configs(const AttentionProblem& problem, const Device& device) {
  const std::int64_t index = choose_tiling(problem, device);
  const Tiling& tiling = kTilings[index];
  const Config whole{"whole", {index, 0}};
  const std::int64_t reach = problem.keys.max_length;
  if (problem.batch > kMaxSplitBatch || reach <= 4 * std::int64_t{tiling.keys}) return {whole};

  const std::int64_t resident = device.is_hopper() ? 2 : 1;
  const std::int64_t wave = resident * device.info().processors;
  std::vector<Config> found;
  for (const auto& [name, halves] :
       {std::pair{"wave", 2}, {"half-wave", 1}, {"2-waves", 4}, {"4-waves", 8}}) {
    const std::int64_t target = std::max<std::int64_t>(wave * halves / 2 / problem.kv_heads, 1);
    const auto size = static_cast<std::size_t>(SplitLayout(problem, tiling, target).size);
    found.push_back({name, {index, target}, size});
  }
  // Equal sequences that fill the GPU gain nothing from a cut.
  const bool full = problem.keys.uniform() && 2 * problem.batch * problem.kv_heads > wave;
  found.insert(full ? found.begin() : found.end(), whole);
  return found;
}

void decode(const AttentionProblem& problem, const Config& config, std::byte* workspace,
            const Device& device) {
  const auto index = static_cast<std::size_t>(config.knobs[kTilingIndex]);
  const std::int64_t target = config.knobs[kTarget];
  const SplitLayout layout(problem, kTilings[index], target);
  Arguments args = make_arguments(problem);
  args.decode = true;
  if (target > 0) {
    args.splits = {.target = static_cast<int>(target),
                   .rows = static_cast<int>(layout.rows),
                   .pieces = reinterpret_cast<Interval*>(workspace + layout.pieces_at),
                   .sums = reinterpret_cast<PartialSum*>(workspace + layout.sums_at),
                   .values = reinterpret_cast<float*>(workspace)};
  }
  launch_attention(index, args, layout.pieces * problem.kv_heads, device);
  if (target == 0) return;

  const Grid grid{.blocks = problem.batch * problem.kv_heads * layout.rows,
                  .threads = static_cast<unsigned>(problem.value_size),
                  .early_start = true};
  launch(merge_pieces, grid, device, args);
}

}  // namespace
}  // namespace sm80

extern const Kernel<AttentionProblem> kAttentionSm80Split{.name = "sm80_split",
                                                          .reject = sm80::reject_decode,
                                                          .configs = sm80::decode_configs,
                                                          .launch = sm80::decode};

}  // namespace kops::cuda
