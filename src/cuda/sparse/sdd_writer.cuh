// Stores a warp's strips of SDD results. They pass through shared memory, so that every store is a
// 16-byte vector and a warp's stores cover whole rows of a block.
#pragma once

#include "cuda/ptx/cache.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/sparse/sdd_panel.cuh"
#include "cuda/sparse/sdd_piece.cuh"

namespace kops::cuda::sdd {

#if __CUDA_ARCH__ >= 900
constexpr bool kStoresMatrices = true;
#else
constexpr bool kStoresMatrices = false;
#endif

/// The accumulator values that a thread has of one step of one strip.
constexpr int kStepValues = kStripRows * kPanelLines / kWarpSize;

/// One step of one strip, on its way out.
template <class T>
struct Staging {
  static constexpr int kRowBytes = kPanelLines * sizeof(T);

  alignas(kVectorBytes) std::byte bytes[kStripRows * kRowBytes];

  /// As in a Panel, places that share no bit combine by XOR.
  __device__ __forceinline__ static unsigned offset(unsigned row, unsigned column) {
    return row * kRowBytes + (column * unsigned{sizeof(T)} ^ reversed(row) * kVectorBytes);
  }

  /// Rounds the eight accumulator values that a thread has of one slot.
  __device__ __forceinline__ void put(int slot, const float* values) {
    if constexpr (sizeof(T) == 2 && kStoresMatrices) {
      std::uint32_t pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        pairs[i] = ptx::pack<T>(values[2 * i], values[2 * i + 1]);
      }
      const unsigned own = offset(lane_index() % 16, lane_index() / 16 * 8);
      ptx::store_matrices(bytes + (own ^ offset(0, slot * kStripRows)), pairs);
    } else {
      const unsigned own = offset(row_in_warp(0), lane_column());
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        std::byte* pair =
            bytes + (own ^ offset(0, slot * kStripRows + i / 2 * 8)) + i % 2 * 8 * kRowBytes;
        if constexpr (sizeof(T) == 2) {
          *reinterpret_cast<std::uint32_t*>(pair) = ptx::pack<T>(values[2 * i], values[2 * i + 1]);
        } else {
          *reinterpret_cast<float2*>(pair) = {values[2 * i], values[2 * i + 1]};
        }
      }
    }
  }
};

/// For the `kStrips` members of a group that a warp has, which lie four apart. A member's slots
/// ascend as its line's blocks do, so counting them gives their place in storage. Every function is
/// for a whole warp.
template <class T, int kStrips>
class Writer {
 public:
  __device__ __forceinline__ Writer(const Arguments& args, const Piece& piece, int first_member)
      : out_(args.out) {
    const int run_columns = kStripRows << out_.run_shift;
    const int row = lane_index() * Vector<T>::kSize / kStripRows >> out_.run_shift;
    const int column = lane_index() * Vector<T>::kSize & (run_columns - 1);
#pragma unroll
    for (int slot = 0; slot < Step::kSlots; ++slot) {
      const int run = slot >> out_.run_shift;
      const int share = slot - (run << out_.run_shift);
      staged_[slot] = ptx::anchored(Staging<T>::offset((share * kStripRows >> out_.run_shift) + row,
                                                       run * run_columns + column));
    }
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      const int member = first_member + i * Step::kSlots;
      const int strip = max(piece.group->members[member], 0);  // an absent member has no slots
      const int line = strip >> out_.block_shift;
      const int first_row = (strip - (line << out_.block_shift)) * kStripRows;
      const std::int64_t first_block = std::int64_t{piece.head} * args.lines.repeated_blocks +
                                       args.lines.entries(piece.head, line).begin;
      counts_[i] = count_earlier_slots(args.grouping, piece, member);
      targets_[i] =
          out_.array.template typed_at<T>(piece.batch, first_block, first_row + row, column) +
          out_.offset_of_share(counts_[i]);
    }
  }

  /// Stores the `slots` of a strip's next step, from its kStepValues `values`.
  __device__ __forceinline__ void write(int strip, Staging<T>& staging, unsigned slots,
                                        const float* values) {
#pragma unroll
    for (int slot = 0; slot < Step::kSlots; ++slot) {
      staging.put(slot, values + 8 * slot);
    }
    __syncwarp();
    uint4 vectors[Step::kSlots][kShareStores];
#pragma unroll
    for (int i = 0; i < Step::kSlots * kShareStores; ++i) {
      const unsigned place =
          staged_[i / kShareStores] ^ Staging<T>::offset(first_row_of(i % kShareStores), 0);
      vectors[i / kShareStores][i % kShareStores] =
          *reinterpret_cast<const uint4*>(staging.bytes + place);
    }
    __syncwarp();
#pragma unroll
    for (int slot = 0; slot < Step::kSlots; ++slot) {
      if ((slots >> slot & 1) == 0) continue;
#pragma unroll
      for (int i = 0; i < kShareStores; ++i) {
        // Streamed, so that the results do not push the operands out of L2.
        ptx::store_streaming(targets_[strip] + first_row_of(i) * out_.array.stride[2],
                             vectors[slot][i]);
      }
      targets_[strip] += out_.advance[counts_[strip]++ % Result::kPeriod];
    }
  }

 private:
  /// The stores that it takes a warp to write 16 x 16 values.
  static constexpr int kShareStores = kStripRows * kStripRows / (kWarpSize * Vector<T>::kSize);

  /// Within a share.
  [[nodiscard]] __device__ __forceinline__ int first_row_of(int store) const {
    return store * kStripRows / kShareStores >> out_.run_shift;
  }

  /// Those of the pieces before this one.
  __device__ __forceinline__ static unsigned count_earlier_slots(const StripGroups& grouping,
                                                                 const Piece& piece, int member) {
    unsigned count = 0;
#pragma unroll 1
    for (int step = piece.group->first_step + lane_index(); step < piece.first_step;
         step += kWarpSize) {
      count += __popc(slots_of(grouping.masks[step], member));
    }
    return __reduce_add_sync(kAllLanes, count);
  }

  const Result& out_;
  /// Where this lane's vector of each slot's share is staged.
  unsigned staged_[Step::kSlots];
  /// For each strip, its slots so far, and where this lane's vector of the next one goes.
  unsigned counts_[kStrips];
  T* targets_[kStrips];
};

}  // namespace kops::cuda::sdd
