// The warps that multiply stages and store finished tiles.
#pragma once

#include "cuda/ptx/math.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/sparse/dsd_shared.cuh"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda::dsd {

template <class T>
__device__ __forceinline__ void store_pair(T* address, float low, float high) {
  if constexpr (std::is_same_v<T, float>) {
    *reinterpret_cast<float2*>(address) = {low, high};
  } else {
    *reinterpret_cast<std::uint32_t*>(address) = ptx::pack<T>(low, high);
  }
}

template <class Products>
class Consumer {
 public:
  __device__ Consumer(SharedHeader& shared, const Arguments& args, int warp)
      : args_(args),
        tasks_(shared.task_ring(args.stages)),
        stages_(shared.stage_ring<Stage<T, Products::kColumns>>(args.stages)),
        staging_(shared.staging[warp].bytes),
        warp_(warp) {}

  __device__ __forceinline__ void run() {
    while (ptx::uniform(static_cast<int>(tasks_.wait_until_full().kind == Task::Kind::stop)) == 0) {
      Sums sums[kStrips];
      clear(sums);
      with_constant(sparse_runs(args_), [&](auto sparse) {
        with_constant(dense_runs(args_),
                      [&](auto dense) { sum_tile<decltype(sparse)::value, dense.value>(sums); });
      });

      const Task& task = tasks_.wait_until_full();
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const int member = task.members[Products::first_member(warp_) + strip];
        if (member == kNoStrip) continue;
        if (args_.out.column_major) {
          store<true>(sums[strip], task, member);
        } else {
          store<false>(sums[strip], task, member);
        }
      }
      finish_task();
    }
  }

 private:
  using T = typename Products::Element;
  using Sums = Accumulator<Products::kWarpColumns>;
  static constexpr int kStrips = Products::kWarpStrips;

  /// Stops at the tile's last task, which the stores still need.
  template <Runs kSparse, Runs kDense>
  __device__ __forceinline__ void sum_tile(Sums (&sums)[kStrips]) {
    for (;; finish_task()) {
      const Task& task = tasks_.wait_until_full();
      const std::uint32_t mask = ptx::uniform(task.mask);
      const int last = ptx::uniform(static_cast<int>(task.kind == Task::Kind::ends_tile));
#pragma unroll 1
      for (int first_slot = 0; first_slot < Step::kSlots; first_slot += kStageSlots<T>) {
        Products::template add<kSparse, kDense>(sums, stages_.wait_until_full(), mask >> first_slot,
                                                warp_);
        stages_.release();
        stages_.advance();
      }
      if (last != 0) return;
    }
  }

  __device__ void finish_task() {
    tasks_.release();
    tasks_.advance();
  }

  /// Up to 128 bytes of each row at a time, through lines in shared memory that run as out's do.
  template <bool kColumnMajor>
  __device__ __forceinline__ void store(const Sums& sums, const Task& task, int strip) const {
    constexpr int kWidth = std::min(Products::kWarpColumns, kDepth<T>);
    constexpr int kSize = Vector<T>::kSize;
    constexpr int kLineVectors = (kColumnMajor ? kStripRows : kWidth) / kSize;
    constexpr int kLinesAtOnce = kWarpSize / kLineVectors;
    constexpr int kPitch = kColumnMajor ? kStripRows : kWidth + kSize;

    T* staged = reinterpret_cast<T*>(staging_);
    const int lane = ptx::anchored(lane_index());
    const int own_line = lane / kLineVectors;
    const int position = lane % kLineVectors * kSize;
    const int own_row = strip * kStripRows + (kColumnMajor ? position : own_line);
    const int own_column = Products::first_column(warp_) + (kColumnMajor ? own_line : position);
    std::byte* out = task.out + args_.out.offset_of<T>(own_row, own_column);
    const int columns = task.columns - own_column;

#pragma unroll
    for (int first = 0; first < Products::kWarpColumns; first += kWidth) {
#pragma unroll
      for (int i = 0; i < kWidth / 2; i += 2) {
        const int row = row_in_warp(i / 2 % 2);
        const int column = i / 4 * 8 + lane_column();
        const float* pair = &sums.values[first / 2 + i];
        if (kColumnMajor) {
          staged[column * kPitch + row] = static_cast<T>(pair[0]);
          staged[(column + 1) * kPitch + row] = static_cast<T>(pair[1]);
        } else {
          store_pair(&staged[row * kPitch + column], pair[0], pair[1]);
        }
      }
      __syncwarp();
#pragma unroll
      for (int line = 0; line < (kColumnMajor ? kWidth : kStripRows); line += kLinesAtOnce) {
        const auto vector = Vector<T>::load(&staged[(line + own_line) * kPitch + position]);
        const int column = kColumnMajor ? first + line : first;
        const std::int64_t offset = kColumnMajor
                                        ? std::int64_t{column} * args_.out.pitch
                                        : std::int64_t{line} * args_.out.pitch + column * sizeof(T);
        if (column < columns) vector.store(reinterpret_cast<T*>(out + offset));
      }
      __syncwarp();
    }
  }

  const Arguments& args_;
  RingCursor<Task> tasks_;
  RingCursor<Stage<T, Products::kColumns>> stages_;
  std::byte* staging_;
  int warp_;
};

}  // namespace kops::cuda::dsd
