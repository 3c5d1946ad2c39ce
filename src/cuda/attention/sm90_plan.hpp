// What the Hopper attention kernel and its launcher agree on: tilings and arguments.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

#include "core/attention_problem.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/launch.hpp"
#include "cuda/tile/softmax_state.hpp"
#include "cuda/vectors.hpp"
#include "cuda/warps.hpp"

namespace kops::cuda::sm90 {

/// Each can do all that those before it can. `scored` adds softcap, bias, mask and dropout.
enum class Variant : std::uint8_t { plain, alibi, scored };

struct Tiling {
  Variant variant;
  /// The padded head size: TMA fills the channels past the real one with zeros.
  int channels;
  int queries;
  int keys;
  /// With two, a tile's last product overlaps the next tile's first.
  int query_stages;

  [[nodiscard]] constexpr bool scored() const { return variant == Variant::scored; }
  [[nodiscard]] constexpr int consumers() const { return queries / kWarpgroupRows; }
  [[nodiscard]] constexpr int consumer_warps() const { return queries / kWarpRows; }
  [[nodiscard]] constexpr int threads() const { return (consumers() + 1) * kWarpgroupSize; }
  /// Past 128 channels the products hide the softmax anyway, and turns would only add waiting.
  [[nodiscard]] constexpr bool takes_turns() const { return channels <= 128; }
  // Together these fill the register file.
  [[nodiscard]] constexpr int producer_registers() const { return consumers() == 2 ? 40 : 32; }
  [[nodiscard]] constexpr int consumer_registers() const { return consumers() == 2 ? 232 : 160; }
};

/// One kernel for each row and type. A problem takes the fewest channels that serve it, then the
/// simplest variant. Blocks of more than 128 keys, or of 80 at 256 channels, measured no faster.
constexpr auto kTilings = std::to_array<Tiling>({
    // variant, channels, queries, keys, query stages
    {Variant::plain, 64, 192, 128, 2},
    {Variant::plain, 64, 128, 128, 2},
    {Variant::plain, 80, 128, 128, 2},
    {Variant::plain, 96, 128, 128, 2},
    {Variant::plain, 128, 128, 128, 2},
    {Variant::plain, 192, 128, 96, 1},
    {Variant::plain, 256, 128, 64, 1},
    {Variant::alibi, 64, 192, 128, 2},
    {Variant::alibi, 64, 128, 128, 2},
    {Variant::alibi, 128, 128, 128, 2},
    {Variant::scored, 64, 128, 128, 2},
    {Variant::scored, 96, 128, 128, 1},
    {Variant::scored, 128, 128, 128, 1},
    {Variant::scored, 192, 128, 64, 1},
    {Variant::scored, 256, 128, 64, 1},
});

/// A staged row of a bias or mask has room for its misalignment, which also staggers the banks.
constexpr int staged_pitch(int keys, int element_bytes) {
  return keys * element_bytes + kVectorBytes;
}

/// A term that is broadcast over queries is staged once.
KOPS_HOST_DEVICE int staged_rows(const Strided<4>& term) {
  return term.stride[2] == 0 ? 1 : kWarpRows;
}

/// A warp's buffer holds an f32 bias, or a 16-bit one and a mask.
constexpr int staging_bytes(int keys) {
  return kWarpRows * staged_pitch(keys, sizeof(float));
}

/// For the scored variant. Constant factors are left to the softmax, unless a bias follows them.
struct TermPlan {
  bool has_softcap;
  /// scale / softcap.
  float into_cap;
  /// The softcap if there is one, or else the scale.
  float before_bias;
  float survivor_scale;
  /// Within a warp's buffer.
  int mask_offset;
  /// There is no room for both, so the mask is loaded once the bias has been read.
  bool mask_follows_bias;
  /// Sequences share each head's terms, so they run side by side and find them in L2.
  bool heads_outermost;
};

struct Arguments {
  CUtensorMap q_map, k_map, v_map;
  AttentionProblem problem;
  SoftmaxScale scale;
  /// Turns a slope into the units of a score that `scale` has yet to multiply.
  float inverse_scale;
  Window window;
  /// See place_tile().
  int group_size;
  /// Zero at the start; counts the tiles claimed after each block's first. Null for a fixed
  /// schedule.
  int* claimed;
  TermPlan terms;
};

/// Launches the kernel with kTilings[tiling], and fills in the grid's threads and shared memory.
/// Instantiated in one file for each type, which lets them compile side by side.
template <class T>
void launch_attention(std::size_t tiling, const Arguments& args, Grid grid, const Device& device);

}  // namespace kops::cuda::sm90
