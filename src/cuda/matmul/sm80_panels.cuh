// How the mma.sync matmul moves a factor: from global memory to a panel, and on to fragments.
#pragma once

#include "cuda/matmul/orders.hpp"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda::mma_matmul {

constexpr int kThreads = 256;
constexpr int kTile = 128;
constexpr int kStepBytes = 128;
constexpr int kChunkBytes = sizeof(uint4);

/// 128 lines of a factor, 128 bytes deep. Along K, a row is a line. Across the lines, rows 0 to 63
/// hold each depth of the first 64 lines, and the other rows each depth of the other lines.
using Panel = SharedTile<__half, kTile, kStepBytes / 2>;

__device__ inline int lines_in_tile(const Factor& factor, std::int64_t first_line) {
  return static_cast<int>(min(factor.lines - first_line, std::int64_t{kTile}));
}

/// One thread's share of the copies that fill a factor's panels, step after step.
template <bool kAlongDepth>
class PanelLoader {
 public:
  /// `offset` is that of the batch, in elements.
  __device__ PanelLoader(const Factor& factor, std::int64_t offset, std::int64_t first_line,
                         int depth)
      : pitch_(factor.pitch) {
    const int size = size_of(factor.dtype);
    const int lines = lines_in_tile(factor, first_line);
    source_ = factor.data + offset * size + first_line * (kAlongDepth ? pitch_ : size) +
              own_row() * pitch_ + own_chunk() * kChunkBytes;
    runs_left_ = (kAlongDepth ? lines : depth) - own_row();
    bytes_left_ = (kAlongDepth ? depth : lines) * size - own_chunk() * kChunkBytes;
  }

  /// Whatever lies outside the factor becomes zeros.
  __device__ __forceinline__ void start_next(Panel& panel) {
    const std::uint32_t to = ptx::shared_address(&panel.chunk(own_row(), own_chunk()));
#pragma unroll
    for (int row = 0; row < kTile; row += kRowsAtOnce) {
      const int run = kAlongDepth ? row : row % kDepth;
      const int byte = kAlongDepth ? 0 : row / kDepth * kStepBytes;
      const int bytes = run < runs_left_ ? clamp_to(bytes_left_ - byte, 0, kChunkBytes) : 0;
      ptx::copy_async_prefix(to + row * kStepBytes, source_ + run * pitch_ + byte, bytes);
    }
    if constexpr (kAlongDepth) {
      source_ += kStepBytes;
      bytes_left_ -= kStepBytes;
    } else {
      source_ += kDepth * pitch_;
      runs_left_ -= kDepth;
    }
  }

 private:
  static constexpr int kRowChunks = kStepBytes / kChunkBytes;
  static constexpr int kRowsAtOnce = kThreads / kRowChunks;
  static constexpr int kDepth = kStepBytes / 2;

  __device__ static int own_row() { return static_cast<int>(threadIdx.x / kRowChunks); }
  __device__ static int own_chunk() { return static_cast<int>(threadIdx.x % kRowChunks); }

  const std::byte* source_;
  std::int64_t pitch_;
  int runs_left_, bytes_left_;
};

/// Reads a warp's fragments, each of 16 lines by 32 bytes, as a left or as two right operands.
template <bool kAlongDepth, bool kLeft>
class FragmentReader {
 public:
  /// `first_line` is a multiple of the warp's number of lines, which is 32 or 64.
  __device__ explicit FragmentReader(int first_line) {
    const int matrix = lane_index() / 8;
    const int line = first_line + 8 * (kLeft ? matrix % 2 : matrix / 2);
    const int depth = 8 * (kLeft ? matrix / 2 : matrix % 2);
    const int row = (kAlongDepth ? line : line / 64 * 64 + depth) + lane_index() % 8;
    const int chunk = (kAlongDepth ? depth : line % 64) / 8;
    own_ = row * kStepBytes + (chunk ^ (row % 8)) * kChunkBytes;
  }

  /// With constant indices, which then cost no registers: see chunk_after().
  __device__ __forceinline__ void read(std::uint32_t (&pairs)[4], const Panel& panel, int lines,
                                       int slice) const {
    const int rows = 16 * (kAlongDepth ? lines : slice);
    const int chunks = 2 * (kAlongDepth ? slice : lines);
    const auto* bytes = reinterpret_cast<const std::byte*>(&panel);
    ptx::load_matrices<!kAlongDepth>(pairs,
                                     bytes + (own_ ^ (chunks * kChunkBytes)) + rows * kStepBytes);
  }

 private:
  int own_;
};

}  // namespace kops::cuda::mma_matmul
