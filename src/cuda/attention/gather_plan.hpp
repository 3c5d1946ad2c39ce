// What the host and the device share of block-sparse attention: passes, tilings and arguments.
#pragma once

#include <array>

#include "cuda/attention/backward_rows.hpp"
#include "cuda/attention/gather_schedule.hpp"
#include "cuda/launch.hpp"
#include "cuda/tile/softmax_state.hpp"
#include "cuda/warps.hpp"

namespace kops::cuda::gather {

/// A block *owns* rows of one side and *gathers* rows of the other. It owns keys in the last pass.
enum class Pass : std::uint8_t { forward, query_gradients, key_gradients };

enum class Engine : std::uint8_t { mma, wgmma };

/// A block has a warp for each strip that it owns, and each loads one strip of every step.
constexpr int kBlockWarps = Step::kSlots;
constexpr int kBlockThreads = kBlockWarps * kWarpSize;
/// Of a block's own tiles and of a step's. Owning 128 halves the reads from L2, yet measured
/// slower.
constexpr int kTileRows = kBlockWarps * kStripRows;

struct Tiling {
  Engine engine;
  Pass pass;
  /// Both head sizes are padded to this.
  int channels;
  /// Those of a result that one block sums. Where all would not fit its registers, blocks share.
  int summed_channels;
  int stages;
  /// Blocks hide one another's softmax and latency, so registers are capped to fit this many.
  int resident_blocks;
  /// Whether it can apply score terms, follow pages, and take values of another size than keys.
  bool general;
};

/// Narrowest first within each engine and pass, and plain before general. Those for mma.sync fit
/// the 99 KB of shared memory that some GPUs have.
constexpr auto kTilings = std::to_array<Tiling>({
    // engine, pass, channels, summed channels, stages, resident blocks, general
    {Engine::wgmma, Pass::forward, 64, 64, 3, 4, false},
    {Engine::wgmma, Pass::forward, 64, 64, 3, 4, true},
    {Engine::wgmma, Pass::forward, 128, 128, 3, 2, true},
    {Engine::wgmma, Pass::forward, 256, 256, 3, 1, true},
    {Engine::wgmma, Pass::query_gradients, 64, 64, 2, 4, false},
    {Engine::wgmma, Pass::query_gradients, 64, 64, 3, 3, true},
    {Engine::wgmma, Pass::query_gradients, 128, 128, 2, 2, true},
    {Engine::wgmma, Pass::query_gradients, 256, 128, 2, 1, true},
    {Engine::wgmma, Pass::key_gradients, 64, 64, 3, 3, false},
    {Engine::wgmma, Pass::key_gradients, 64, 64, 3, 2, true},
    {Engine::wgmma, Pass::key_gradients, 128, 128, 2, 2, false},
    {Engine::wgmma, Pass::key_gradients, 128, 128, 2, 2, true},
    {Engine::wgmma, Pass::key_gradients, 256, 128, 2, 1, true},
    {Engine::mma, Pass::forward, 64, 64, 2, 4, true},
    {Engine::mma, Pass::forward, 128, 128, 2, 2, true},
    {Engine::mma, Pass::query_gradients, 64, 64, 2, 3, true},
    {Engine::mma, Pass::query_gradients, 128, 128, 2, 2, true},
    {Engine::mma, Pass::key_gradients, 64, 64, 2, 2, true},
    {Engine::mma, Pass::key_gradients, 128, 128, 2, 2, true},
});

/// Rows of f32 sums, numbered by Schedule::partial_row(); those of whole groups follow the pieces'.
struct Partials {
  /// [row, padded channel]: out, dq or dk; then dv.
  std::array<float*, 2> values{};
  /// [row], in the forward pass.
  PartialSum* sums = nullptr;
  /// Where query heads that share keys are summed afterwards, a whole group is partial too. Its
  /// rows are numbered as the keys are, so that a short sequence takes no room for the whole
  /// layout.
  RowIndex whole_index;
  std::int64_t first_whole = 0;

  [[nodiscard]] KOPS_HOST_DEVICE bool has_whole_groups() const { return whole_index.count > 0; }

  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t whole_row(int sequence, int head, int row) const {
    return first_whole + whole_index(sequence, head, row);
  }
};

struct Arguments {
  /// The forward pass reads only `problem.forward`.
  AttentionBackwardProblem problem;
  Schedule schedule;
  BlockOrder order;
  /// Whether scores take the passes of score_terms.cuh, which then apply the problem's scale.
  bool scored;
  SoftmaxScale scale;
  Window window;
  /// Query heads for each key head.
  Divisor sharing;
  /// The query heads that one block works through: all that share its keys, or one.
  int block_heads;
  /// Those of a sequence. A *matrix* is what one block works on a part of: `block_heads` heads.
  Divisor matrices;
  /// Whether a window, or a sequence that is shorter than the layout, may hide any score.
  bool bounded;
  Partials partials;
  /// Written by the pass for dq, and read by that for dk and dv.
  RowStatistics* statistics;
  RowIndex statistics_index;
};

/// Runs kTilings[tiling], which has this engine. Each pair is instantiated in a file of its own.
template <class T, Engine kEngine>
void launch_pass(std::size_t tiling, const Arguments& args, Grid grid, const Device& device);

/// Turns the partial results of the pass that has just run into rows of its outputs.
void merge_partials(const Tiling& tiling, const Arguments& args, const Device& device);

}  // namespace kops::cuda::gather
