#include "cuda/sparse/softmax_tiling.hpp"

#include <bit>
#include <cfloat>
#include <utility>

#include "core/text.hpp"
#include "cuda/vectors.hpp"
#include "cuda/warps.hpp"

namespace kops::cuda::sparse_softmax {
namespace {

/// More would leave room for too few threads.
constexpr int kSlotsPerThread = 16;
/// Pieces with less than a cache line of each stored block waste requests to L2.
constexpr int kLineVectors = 128 / kVectorBytes;
/// About how many threads an SM runs at once.
constexpr int kResidentThreads = 1024;
/// Under this many vectors a thread, finding a piece costs more than working on it.
constexpr int kMinSpan = 3;
/// Rows of stored blocks, in all matrices. It keeps indices and the grid within an int.
constexpr std::int64_t kMaxStoredRows = 1 << 30;

enum Knob : std::uint8_t { kThreads, kDepth, kSpan };

/// In a row of a stored block.
int row_vectors(const Work& work) {
  return work.layout.block_size() * size_of(work.dtype) / kVectorBytes;
}

/// The rows of an average matrix's stored blocks.
std::int64_t stored_rows(const Work& work) {
  const LayoutPlan& plan = work.layout;
  return std::int64_t{ceil_div(plan.blocks, plan.planned_heads)} * plan.block_size();
}

/// In blocks, over the lines that have any.
double mean_length(const LayoutPlan& plan) {
  const BlockLines& lines = plan.on_host->by_row.lines;
  int occupied = 0;
  for (int line = 0; line < plan.planned_heads * lines.count; ++line) {
    occupied += lines.starts[line + 1] > lines.starts[line] ? 1 : 0;
  }
  return static_cast<double>(plan.blocks) / std::max(occupied, 1);
}

/// The fewest threads that hold efficient pieces of most lines. Too many cost more than too few,
/// since short lines leave them idle.
int guess_threads(const Work& work, int depth) {
  const double wanted = 1.5 * mean_length(work.layout) * std::max(row_vectors(work), kLineVectors);
  int threads = kWarpSize;
  while (threads < kMaxThreads && threads * depth < wanted)
    threads *= 2;
  return threads;
}

/// `depth` and `span` count vectors for each thread.
Config make_config(const Work& work, int threads, int depth, int span) {
  // Room that no line can use would only keep other blocks off the SM.
  const int useful = ceil_div(work.layout.by_row.lines.longest, threads / kWarpSize);
  depth = std::min(depth, round_up(useful, 4));
  return {concat("t", threads, "d", depth, "s", span), {threads, depth, span}};
}

}  // namespace

Blocks::Blocks(const Strided<4>& tensor)
    : data(tensor.data),
      batch_bytes(tensor.stride[0] * size_of(tensor.dtype)),
      block_bytes(static_cast<unsigned>(tensor.stride[1] * size_of(tensor.dtype))),
      row_bytes(static_cast<unsigned>(tensor.stride[2] * size_of(tensor.dtype))) {}

Tiling::Tiling(const Work& work, const Config& config)
    : lines(work.layout.by_row.lines),
      matrices(static_cast<unsigned>(work.batch * work.heads)),
      heads(static_cast<unsigned>(work.heads)),
      spans(static_cast<unsigned>(ceil_div(stored_rows(work) * row_vectors(work),
                                           config.knobs[kThreads] * config.knobs[kSpan]))),
      // Matrices often share their terms, which then stay in L2. Else storage order is fastest.
      matrices_first(work.terms),
      depth(static_cast<int>(config.knobs[kDepth])),
      slots(depth * work.slots),
      words(depth * work.words),
      thread_shift(std::countr_zero<std::uint64_t>(config.knobs[kThreads])),
      block_shift(std::countr_zero<unsigned>(lines.block_size)),
      row_shift(std::countr_zero<unsigned>(row_vectors(work))) {}

std::size_t Tiling::shared_bytes() const {
  const int threads = 1 << thread_shift;
  const int for_reductions = threads > kWarpSize ? 1 : 0;
  return threads * (slots * std::size_t{kVectorBytes} + (words + for_reductions) * sizeof(float));
}

const char* reject(const Work& work, double scale,
                   std::initializer_list<const Strided<4>*> tensors) {
  if (work.dtype == DType::f64) return "it takes f16, bf16 and f32";
  if (!(std::abs(scale) <= FLT_MAX)) return "the scale is not finite";
  if (work.batch * work.heads > kMaxStoredRows / stored_rows(work)) {
    return "the blocks have over 2^30 rows in all";
  }
  for (const Strided<4>* tensor : tensors) {
    if (!has_vector_rows(*tensor, 0)) return "every row must be contiguous and aligned to 16 bytes";
    for (const std::int64_t stride : {tensor->stride[1], tensor->stride[2]}) {
      if (!std::in_range<unsigned>(stride * size_of(work.dtype))) {
        return "blocks or rows run backwards, or lie 4 GiB apart";
      }
    }
  }
  return nullptr;
}

std::vector<Config> configs(const Work& work, const Device& device) {
  // Short spans keep memory busiest. But a block is slower to start when it reads terms, or a
  // head's own plan, which is seldom in a cache.
  const int full_depth = kSlotsPerThread / work.slots;
  int full_span = work.layout.planned_heads > 1 ? full_depth : full_depth / 2;
  if (work.terms) full_span = kSlotsPerThread;
  // A small problem needs shorter ones to reach every SM.
  const std::int64_t vectors = work.batch * work.heads * stored_rows(work) * row_vectors(work);
  const auto span = static_cast<int>(std::clamp<std::int64_t>(
      vectors / (kResidentThreads * device.info().processors), kMinSpan, full_span));
  const int depth = std::min(full_depth, 2 * span);
  const int threads = guess_threads(work, depth);

  std::vector<Config> found{make_config(work, threads, depth, span),
                            make_config(work, threads, depth, 2 * span)};
  if (threads < kMaxThreads) found.push_back(make_config(work, 2 * threads, depth, span));
  if (threads > kWarpSize) found.push_back(make_config(work, threads / 2, depth, span));
  return found;
}

}  // namespace kops::cuda::sparse_softmax
