// Moves strips of 16 rows between tensors and shared tiles. Eight lanes take a row, so a warp moves
// four rows at once, each in whole cache lines.
#pragma once

#include "cuda/attention/gather_item.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/tile/chunk_after.cuh"

namespace kops::cuda::gather {

constexpr int kRowBytes = 128;
constexpr int kRowLanes = 8;
constexpr int kRowsAtOnce = kWarpSize / kRowLanes;

__device__ __forceinline__ int lane_row() {
  return lane_index() / kRowLanes;
}

__device__ __forceinline__ int lane_chunk() {
  return lane_index() % kRowLanes;
}

/// One head of one sequence, as one lane sees it. Row strides fit an int, which makes an address
/// one instruction.
struct Rows {
  /// The lane's chunk of the first 64 channels.
  std::byte* origin;
  int pitch;
  /// The channels from the lane's first on.
  int channels;
  /// Zero if the lane has no channels.
  int length;

  __device__ __forceinline__ Rows(const Strided<4>& tensor, int entry, Side side, int head,
                                  std::int64_t channels)
      : pitch(static_cast<int>(tensor.stride[1]) * 2) {
    const int channel = anchored_lane() % kRowLanes * 8;
    // Unsigned indices take fewer instructions to multiply.
    origin = reinterpret_cast<std::byte*>(
        tensor.typed_at<std::uint16_t>(static_cast<unsigned>(entry),
                                       static_cast<unsigned>(side.start),
                                       static_cast<unsigned>(head)) +
        channel);
    this->channels = static_cast<int>(channels) - channel;
    length = this->channels > 0 ? side.length : 0;
  }

  [[nodiscard]] __device__ std::byte* operator[](int row) const {
    // Spelled out, or the compiler widens the pitch once and then multiplies in 64 bits.
    std::int64_t offset = 0;
    asm("mul.wide.s32 %0, %1, %2;" : "=l"(offset) : "r"(row), "r"(pitch));
    return origin + offset;
  }

  [[nodiscard]] __device__ bool has(int row, int slab) const {
    return row < length && (slab == 0 || 64 * slab < channels);
  }
};

/// A lane's chunks in its warp's strip of a shared tile.
class LaneChunks {
 public:
  __device__ explicit LaneChunks(int warp)
      : offset_(ptx::anchored((warp * kStripRows + lane_row()) * kRowBytes +
                              (lane_chunk() ^ lane_row()) * kVectorBytes)) {}

  /// Calls function(chunk, row, slab), counting rows from `first_row`.
  template <int kSlabs, class Tile, class Function>
  __device__ __forceinline__ void for_each(Tile& tile, int first_row,
                                           const Function& function) const {
    const int lane_first = ptx::anchored(first_row + lane_row());
#pragma unroll
    for (int row = 0; row < kStripRows; row += kRowsAtOnce) {
      // Four rows on, the swizzle differs as it does four chunks on.
      std::byte* first = reinterpret_cast<std::byte*>(&tile) + (offset_ ^ (row % 8 * kVectorBytes));
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        function(first + (row * kRowBytes + slab * Tile::kSlabBytes), lane_first + row, slab);
      }
    }
  }

  /// `address(row)` stands for source[row]. Rows past the sequence's end and channels past the real
  /// ones become zeros, and are not read.
  template <class Tile, class Address>
  __device__ __forceinline__ void start_loading(Tile& tile, const Rows& source, int first_row,
                                                const Address& address) const {
    for_each<Tile::kSlabs>(tile, first_row, [&](void* chunk, int row, int slab) {
      ptx::copy_async(chunk, address(row) + slab * kRowBytes, source.has(row, slab));
    });
  }

  template <class Tile>
  __device__ __forceinline__ void start_loading(Tile& tile, const Rows& source,
                                                int first_row) const {
    start_loading(tile, source, first_row, [&](int row) { return source[row]; });
  }

 private:
  int offset_;
};

/// Writes a warp's sums, each row times its factor, through its own rows of `staging`. A factor of
/// zero gives zeros even from NaN.
template <class T, int kTileColumns, int kColumns>
__device__ __forceinline__ void write_strip(const Rows& target, int first_row,
                                            const Accumulator<kColumns>& sums,
                                            const float (&factors)[2],
                                            SharedTile<T, kTileRows, kTileColumns>& staging,
                                            int warp) {
#pragma unroll
  for (int i = 0; i < kColumns / 4; ++i) {
    void* chunk = chunk_after(staging, warp * kStripRows + row_in_warp(0), 0, 8 * (i % 2), i / 2);
    static_cast<std::uint32_t*>(chunk)[lane_index() % kQuadLanes] =
        pack_scaled<T>(factors[i % 2], &sums.values[2 * i]);
  }
  __syncwarp();
  LaneChunks(warp).for_each<kColumns / 64>(
      staging, first_row, [&](const void* chunk, int row, int slab) {
        if (!target.has(row, slab)) return;
        *reinterpret_cast<uint4*>(target[row] + slab * kRowBytes) =
            *static_cast<const uint4*>(chunk);
      });
}

/// Writes the first `rows` of a warp's sums as they are, to rows `kPitch` floats apart.
template <int kPitch, int kColumns>
__device__ __forceinline__ void write_partial_strip(float* target, int rows,
                                                    const Accumulator<kColumns>& sums) {
  target += row_in_warp(0) * kPitch + lane_column();
#pragma unroll
  for (int i = 0; i < kColumns / 4; ++i) {
    if (row_in_warp(i % 2) >= rows) continue;
    *reinterpret_cast<float2*>(target + 8 * (i % 2) * kPitch + 8 * (i / 2)) = {
        sums.values[2 * i], sums.values[2 * i + 1]};
  }
}

}  // namespace kops::cuda::gather
