// The Hopper matmul's stores. Each warp rounds its 16 rows into two slabs of its own, so no warp
// waits for another. From there TMA takes them or, if `out` is misaligned, the warp itself.
#pragma once

#include "cuda/matmul/sm90_shared.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/tma.cuh"
#include "cuda/tile/register_tile.cuh"
#include "cuda/tile/shifted_vector.cuh"

namespace kops::cuda::gemm {

template <int kColumns>
class Writer {
 public:
  static constexpr int kSums = kColumns / 2;

  /// `first_row` is the warp's, within the tile.
  __device__ Writer(Slab (&slabs)[2], const Arguments& args, const Tile& tile, int first_row)
      : slabs_(slabs),
        args_(args),
        corner_{tile.row + first_row, tile.column, tile.inner_batch, tile.outer_batch},
        lane_(anchored_lane()) {}

  __device__ __forceinline__ void write(const float (&sums)[kSums]) const {
    const DType dtype = args_.out.first.dtype;
    if (dtype == DType::f16 || dtype == DType::bf16) {
      write_slabs<2>([&](Slab& slab, int first) {
        dtype == DType::f16 ? stage_halves<__half>(slab, sums, first)
                            : stage_halves<__nv_bfloat16>(slab, sums, first);
      });
    } else {
      write_words(sums);
    }
  }

  /// To an `out` of the sums' own type.
  template <class Sum>
  __device__ __forceinline__ void write_words(const Sum (&sums)[kSums]) const {
    write_slabs<4>([&](Slab& slab, int first) { stage_words(slab, sums, first); });
  }

 private:
  static constexpr int kVector = sizeof(uint4);
  static constexpr int kSlabVectors = kBoxRowBytes / kVector;

  /// `stage(slab, first)` fills a slab with the sums from `first` on.
  template <int kElementBytes, class Stage>
  __device__ __forceinline__ void write_slabs(const Stage& stage) const {
    constexpr int kSlabColumns = kBoxRowBytes / kElementBytes;
    constexpr int kSlabs = kColumns / kSlabColumns;
    if (corner_.row >= args_.m) return;
#pragma unroll
    for (int index = 0; index < kSlabs; ++index) {
      Slab& slab = slabs_[index % 2];
      index == 0 ? ptx::wait_for_box_stores<0>() : ptx::wait_for_box_stores<1>();
      stage(slab, index * kSlabColumns / 2);
      if (args_.out_is_mapped) {
        const int4 corner{corner_.column + index * kSlabColumns, corner_.row, corner_.inner_batch,
                          corner_.outer_batch};
        ptx::store_box_as_warp(args_.out_map, corner, &slab);
      } else if (index % 2 == 1 || index == kSlabs - 1) {
        __syncwarp();
        store_misaligned<kElementBytes>(corner_.column + index / 2 * 2 * kSlabColumns,
                                        (index % 2 + 1) * kSlabColumns);
      }
    }
  }

  template <class T>
  __device__ __forceinline__ void stage_halves(Slab& slab, const float (&sums)[kSums],
                                               int first) const {
#pragma unroll
    for (int square = 0; square < kSlabVectors / 2; ++square) {
      std::uint32_t pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int sum = first + 8 * square + 2 * i;
        pairs[i] = ptx::pack<T>(sums[sum], sums[sum + 1]);
      }
      ptx::store_matrices(&vector_at(slab, lane_ % 16, 2 * square + lane_ / 16), pairs);
    }
  }

  template <class Sum>
  __device__ __forceinline__ void stage_words(Slab& slab, const Sum (&sums)[kSums],
                                              int first) const {
    using Pair = std::conditional_t<std::is_same_v<Sum, int>, int2, float2>;
#pragma unroll
    for (int i = 0; i < 2 * kSlabVectors; i += 2) {
      uint4& vector = vector_at(slab, lane_ / 4 + i / 2 % 2 * 8, i / 4 * 2 + lane_ / 2 % 2);
      reinterpret_cast<Pair*>(&vector)[lane_ % 2] = {sums[first + i], sums[first + i + 1]};
    }
  }

  __device__ static uint4& vector_at(Slab& slab, unsigned row, unsigned index) {
    return slab.chunks[0][row][index ^ row % 8];
  }

  /// Of a row that runs through both slabs.
  __device__ const uint4& staged_vector(unsigned row, unsigned index) const {
    return vector_at(slabs_[index / kSlabVectors % 2], row, index % kSlabVectors);
  }

  /// Half a warp takes a row. It stores the aligned vectors that lie inside the row, and the bytes
  /// before and after them in pairs.
  template <int kElementBytes>
  __device__ __forceinline__ void store_misaligned(int first_column, int columns) const {
    const int bytes = clamp_to(args_.n - first_column, 0, columns) * kElementBytes;
    const int rows = args_.m - corner_.row;
    const BatchedMatrix& out = args_.out;
    const std::int64_t pitch = out.first.stride[0] * kElementBytes;
    const std::int64_t offset = corner_.inner_batch * out.inner_stride +
                                corner_.outer_batch * out.outer_stride + first_column;
    std::byte* const origin = out.first.data + offset * kElementBytes + corner_.row * pitch;
    const int part = lane_ % 16;
#pragma unroll 2
    for (int pass = 0; pass < 4; ++pass) {
      // Rows that are 8 apart are misaligned alike.
      const int first_row = 2 * pass + lane_ / 16;
      std::byte* const line = origin + first_row * pitch;
      const int head = static_cast<int>((0 - reinterpret_cast<std::uintptr_t>(line)) % kVector);
      const int vector = head + part * kVector;
      const int tail = head + (max(bytes - head, 0) & -kVector);
      const unsigned pair = part < 8 ? 2 * part : tail + 2 * (part - 8);
      const bool has_pair = pair < (part < 8 ? min(head, bytes) : bytes);
#pragma unroll
      for (int down = 0; down < kWarpRows; down += 8) {
        const int row = first_row + down;
        const uint4 middle =
            shifted_vector(staged_vector(row, part), staged_vector(row, part + 1), head);
        const std::uint16_t end = reinterpret_cast<const std::uint16_t*>(
            &staged_vector(row, pair / kVector))[pair % kVector / 2];
        std::byte* const target = line + down * pitch;
        if (row < rows && vector < tail) *reinterpret_cast<uint4*>(target + vector) = middle;
        if (row < rows && has_pair) *reinterpret_cast<std::uint16_t*>(target + pair) = end;
      }
    }
  }

  Slab (&slabs_)[2];
  const Arguments& args_;
  /// Of the warp's own rows.
  Tile corner_;
  unsigned lane_;
};

}  // namespace kops::cuda::gemm
