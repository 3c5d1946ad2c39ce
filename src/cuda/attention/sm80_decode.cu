// Attention forward for one decoding step, where only the memory's rate and the latency matter.
//
// Shapes: f16 or bf16; head sizes that are multiples of 8, padded to 64, 128 or 256; up to 16 rows
// (queries times heads) for each key head; whole, padded, packed or paged keys; windows; sinks;
// lse.
//
// Tiling: a block takes all the rows of one key head and a piece of their keys, which its warps
// stream 16 at a time on mma.sync and cp.async. The device cuts the pieces from the real lengths,
// so ragged batches balance and a captured graph follows sequences as they grow. A second kernel
// merges the pieces in a fixed order.
//
// Limits: whole batch entries of queries; pages of a multiple of 16 keys; no bias, mask, softcap,
// ALiBi or dropout. sm80_split takes the rest.
#include "core/kernel.hpp"
#include "cuda/attention/score_terms.cuh"
#include "cuda/attention/sm80_decode_kernel.cuh"
#include "cuda/attention/sm80_plan.cuh"

namespace kops::cuda {
namespace decode {
namespace {

/// Every block reads all the lengths to find its piece. Larger batches fill the GPU as they are.
constexpr int kMaxCutBatch = 512;
constexpr std::int64_t kMaxGridSide = 65535;

int padded_channels(const AttentionProblem& problem) {
  const std::int64_t size = std::max(problem.head_size, problem.value_size);
  if (size <= 64) return 64;
  return size <= 128 ? 128 : 256;
}

std::int64_t rows_of(const AttentionProblem& problem) {
  return problem.queries.rows * (problem.heads / problem.kv_heads);
}

/// Whether the strides that the kernel keeps in an int fit one.
bool has_small_strides(const AttentionProblem& problem) {
  std::int64_t largest = 0;
  for (const Strided<4>* tensor : {&problem.q, &problem.k, &problem.v, &problem.out}) {
    largest = std::max({largest, std::abs(tensor->stride[1]), std::abs(tensor->stride[2])});
  }
  for (const std::int64_t stride :
       {problem.lse.stride[1], problem.lse.stride[2], problem.keys.starts.stride[0],
        problem.keys.lens.stride[0], problem.page_table.stride[0], problem.page_table.stride[1]}) {
    largest = std::max(largest, std::abs(stride));
  }
  return largest < kMaxRows;
}

const char* reject(const AttentionProblem& problem, const Device& device) {
  if (const char* reason = sm80::reject_problem(problem, device)) return reason;
  if (!problem.queries.uniform()) return "it takes no padded or packed queries";
  if (rows_of(problem) > kWarpRows) return "it takes up to 16 query rows for each key head";
  if (needs_scoring(problem)) return "it takes no score terms, dropout or unusual scale";
  if (problem.page_table && (problem.page_size % kStageKeys != 0 || problem.keys.starts)) {
    return "it takes pages of a multiple of 16 keys, without k_starts";
  }
  if (!is_aligned(problem.keys.starts.data, sizeof(int)) ||
      !is_aligned(problem.keys.lens.data, sizeof(int))) {
    return "k_starts or k_lens is not aligned";
  }
  const bool small = problem.batch <= kMaxGridSide && has_small_strides(problem);
  return small ? nullptr : "it takes up to 65535 sequences, and strides under 2^28";
}

/// [piece, key head, row]
std::int64_t piece_slots(const AttentionProblem& problem, std::int64_t target) {
  return target == 0 ? 0 : (target + problem.batch) * problem.kv_heads * rows_of(problem);
}

/// Cuts are named by the waves of blocks that they aim at.
std::vector<Config> configs(const AttentionProblem& problem, const Device& device) {
  const Config whole{"whole", {0}};
  const std::int64_t wave = device.info().processors;
  const int one_round = kStages * kStageKeys * warps_for(padded_channels(problem));
  if (problem.batch > kMaxCutBatch || problem.kv_heads > wave || problem.keys.rows <= 2 * one_round)
    return {whole};

  std::vector<Config> found;
  for (const auto& [name, waves] : {std::pair{"wave", 1}, {"2-waves", 2}, {"4-waves", 4}}) {
    const std::int64_t target = waves * wave / problem.kv_heads;
    const std::size_t slot_size = problem.value_size * sizeof(float) + sizeof(PartialSum);
    found.push_back({name, {target}, piece_slots(problem, target) * slot_size});
  }
  // Equal sequences that fill the GPU gain nothing from a cut.
  const bool full = problem.keys.uniform() && 4 * problem.batch * problem.kv_heads > 3 * wave;
  found.insert(full ? found.begin() : found.end(), whole);
  return found;
}

template <int Rank>
int word_stride(const Strided<Rank>& indices, int axis) {
  return static_cast<int>(indices.stride[axis] * (indices.dtype == DType::i64 ? 2 : 1));
}

template <int Rank>
Indices indices_of(const Strided<Rank>& indices) {
  return {reinterpret_cast<const int*>(indices.data), word_stride(indices, Rank - 1)};
}

Rows<std::uint16_t> rows_in(const Strided<4>& tensor) {
  return {reinterpret_cast<std::uint16_t*>(tensor.data), tensor.stride[0],
          static_cast<int>(tensor.stride[1]), static_cast<int>(tensor.stride[2])};
}

Cutting make_cutting(const AttentionProblem& problem, std::int64_t target) {
  const Sequences& keys = problem.keys;
  const Indices starts = indices_of(keys.starts);
  const bool running = keys.packed && !keys.lens;
  return {
      .starts = starts,
      .lens = running ? Indices{starts.data + starts.stride, starts.stride} : indices_of(keys.lens),
      .running = running,
      .has_position = problem.has_q_position,
      .position = static_cast<int>(problem.q_position),
      .batch = static_cast<int>(problem.batch),
      .key_rows = static_cast<int>(keys.rows),
      .q_length = static_cast<int>(problem.queries.rows),
      .window = window_of(problem),
      .target = static_cast<int>(target),
      .min_stages = 2 * warps_for(padded_channels(problem))};
}

Arguments make_arguments(const AttentionProblem& problem, std::int64_t target,
                         std::byte* workspace) {
  const auto sharing = static_cast<int>(problem.heads / problem.kv_heads);
  auto* values = reinterpret_cast<float*>(workspace);
  const Strided<3>& lse = problem.lse;
  return {.cutting = make_cutting(problem, target),
          .q = rows_in(problem.q),
          .k = rows_in(problem.k),
          .v = rows_in(problem.v),
          .out = rows_in(problem.out),
          .lse = {reinterpret_cast<float*>(lse.data), lse.stride[0],
                  static_cast<int>(lse.stride[2]), static_cast<int>(lse.stride[1])},
          .sinks = problem.sinks,
          .pages = indices_of(problem.page_table),
          .table_stride = word_stride(problem.page_table, 0),
          .page_size = static_cast<int>(problem.page_size),
          .page_count = static_cast<int>(problem.page_table ? problem.page_count : problem.batch),
          .head_size = static_cast<int>(problem.head_size),
          .value_size = static_cast<int>(problem.value_size),
          .sharing = sharing,
          .rows = static_cast<int>(rows_of(problem)),
          .inverse_sharing = ceil_div(1 << 16, sharing),
          .scale = SoftmaxScale(problem.scale),
          .piece_sums = reinterpret_cast<PartialSum*>(values + piece_slots(problem, target) *
                                                                   problem.value_size),
          .piece_values = values};
}

template <class T, int kChannels>
void launch_pieces(const Arguments& args, Grid grid, const Device& device) {
  grid.threads = warps_for(kChannels) * kWarpSize;
  launch_with_shared<attend_pieces<T, kChannels>,
                     sizeof(typename PieceAttention<T, kChannels>::Shared)>(grid, device, args);
}

template <class T>
void run_typed(const AttentionProblem& problem, const Arguments& args, const Device& device) {
  Grid grid{.blocks = problem.kv_heads,
            .threads = {},
            .early_start = true,
            .block_rows = args.cutting.target + args.cutting.batch};
  switch (padded_channels(problem)) {
    case 64: launch_pieces<T, 64>(args, grid, device); break;
    case 128: launch_pieces<T, 128>(args, grid, device); break;
    default: launch_pieces<T, 256>(args, grid, device);
  }
  if (args.cutting.target == 0) return;
  grid.threads = args.rows * kWarpSize;
  grid.block_rows = args.cutting.batch;
  launch(merge_pieces<T>, grid, device, args);
}

void run(const AttentionProblem& problem, const Config& config, std::byte* workspace,
         const Device& device) {
  const Arguments args = make_arguments(problem, config.knobs[0], workspace);
  (problem.q.dtype == DType::f16 ? run_typed<__half> : run_typed<__nv_bfloat16>)(problem, args,
                                                                                 device);
}

}  // namespace
}  // namespace decode

extern const Kernel<AttentionProblem> kAttentionSm80Decode{.name = "sm80_decode",
                                                           .reject = decode::reject,
                                                           .configs = decode::configs,
                                                           .launch = decode::run};

}  // namespace kops::cuda
