// What the host and the device share of attention forward on mma.sync: tilings and arguments.
#pragma once

#include <array>

#include "core/attention_problem.hpp"
#include "core/device.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/launch.cuh"
#include "cuda/tile/online_softmax.cuh"

namespace kops::cuda::sm80 {

struct Tiling {
  /// Both head sizes are padded to this.
  int channels;
  /// Of a tile. A row is one query of one head, and the heads that share a key head are neighbours.
  int rows;
  /// Of a block.
  int keys;
  int warps;
  /// Key and value blocks take turns in a ring of this many.
  int buffers;
  /// Whether it can apply score terms and decode. The others keep their registers for larger tiles.
  bool general;

  [[nodiscard]] constexpr int warp_rows() const { return rows / warps; }
  [[nodiscard]] constexpr int threads() const { return warps * kWarpSize; }
  [[nodiscard]] constexpr int shared_bytes() const {
    return (rows + buffers * keys) * round_up(channels, 64) * 2;
  }
};

/// Narrowest first within each kind, then best first.
constexpr std::array kTilings{
    // Plain prefill.
    Tiling{64, 128, 128, 4, 2, false},
    Tiling{64, 128, 64, 4, 2, false},
    Tiling{80, 128, 64, 4, 2, false},
    Tiling{96, 128, 64, 4, 2, false},
    Tiling{128, 128, 64, 4, 2, false},
    Tiling{192, 64, 64, 4, 2, false},
    Tiling{256, 64, 64, 4, 2, false},
    Tiling{256, 128, 64, 8, 2, false},
    // Prefill with score terms, and split keys.
    Tiling{64, 64, 64, 4, 5, true},
    Tiling{96, 64, 64, 4, 4, true},
    Tiling{128, 64, 64, 4, 4, true},
    Tiling{256, 64, 32, 4, 4, true},
};

/// How decode cuts the sequences' keys into pieces, and where the results of the pieces go.
struct Splits {
  /// How many pieces the batch should have in all. Zero leaves every sequence whole.
  int target = 0;
  /// A sequence with more rows than this stays whole.
  int rows = 0;
  /// [sequence]: the numbers of its pieces.
  Interval* pieces = nullptr;
  /// [piece, key head, row].
  PartialSum* sums = nullptr;
  /// [piece, key head, row, channel], not yet divided by the sums.
  float* values = nullptr;
};

struct Arguments {
  AttentionProblem problem;
  /// Whether scores take the passes of score_terms.cuh, which then apply the problem's scale.
  bool scored;
  SoftmaxScale scale;
  Window window;
  /// Query heads for each key head.
  int sharing;
  /// Whether a block takes a piece of one sequence's keys, rather than one tile of its rows.
  bool decode = false;
  /// Prefill: how many query heads are scheduled together.
  int group_size = 1;
  Splits splits{};
};

/// Why no tiling can run the problem, or null.
const char* reject_problem(const AttentionProblem& problem, const Device& device);

/// With the fields that prefill and decode have in common.
Arguments make_arguments(const AttentionProblem& problem);

/// Whether a tiling is wide enough for the problem and small enough for the device.
bool fits(const Tiling& tiling, const AttentionProblem& problem, const Device& device);

/// Runs kTilings[index], and fills the padded rows of the outputs.
void launch_attention(std::size_t index, const Arguments& args, std::int64_t blocks,
                      const Device& device);

/// Each type is instantiated in a file of its own, so that they compile side by side.
template <class T>
void launch_typed(std::size_t index, const Arguments& args, std::int64_t blocks,
                  const Device& device);

}  // namespace kops::cuda::sm80
