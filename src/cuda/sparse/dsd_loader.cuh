// The warps that gather each task's operands into stages. In one pass, each thread copies a vector,
// and together they cover 16 lines of 128 bytes.
#pragma once

#include "cuda/ptx/cache.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/sparse/dsd_shared.cuh"

namespace kops::cuda::dsd {

/// Where in a pass's lines a thread copies.
template <class T>
struct Seat {
  unsigned line, position;

  /// Lines are contiguous in global memory for `run` elements. Neighbouring threads follow them
  /// there, so that a warp reads a small block in one piece.
  __device__ Seat(unsigned thread, unsigned run) {
    const unsigned threads = run / Vector<T>::kSize;
    line = thread / threads % kStripRows;
    position = thread / (threads * kStripRows) * run + thread % threads * Vector<T>::kSize;
  }
};

/// `kTeam` neighbouring members are multiplied together, at the slots that any of them has. There
/// the others get zeros. Whatever no product reads is left as it was.
template <class T, int kColumns, int kTeam>
class Loader {
 public:
  __device__ Loader(SharedHeader& shared, const Arguments& args, unsigned thread)
      : args_(args),
        tasks_(shared.task_ring(args.stages)),
        stages_(shared.stage_ring<Stage<T, kColumns>>(args.stages)),
        sparse_seat_(thread, min(args.lines.block_size, kDepth<T>)),
        dense_seat_(thread, kDepth<T>),
        sparse_policy_(args.order.panels_of_matrix == 1) {}

  __device__ void run() {
    for (;; tasks_.advance()) {
      const Task& task = tasks_.wait_until_full();
      if (task.kind == Task::Kind::stop) return;
#pragma unroll
      for (int first_slot = 0; first_slot < Step::kSlots; first_slot += kStageSlots<T>) {
        auto& stage = stages_.wait_until_free();
        with_constant(sparse_runs(args_),
                      [&](auto runs) { load_sparse<runs.value>(stage.sparse, task, first_slot); });
        with_constant(dense_runs(args_),
                      [&](auto runs) { load_dense<runs.value>(stage.dense, task, first_slot); });
        stages_.publish_copies();
        stages_.advance();
      }
      tasks_.release();
    }
  }

 private:
  static constexpr int kPassBytes = kLoaderThreads * kVectorBytes;
  static_assert(kPassBytes == kStripRows * kLineBytes);

  /// What a thread copies in a pass. Every instruction here delays the loads, so `x` comes in two
  /// parts: one that depends on the thread alone, and a constant of the pass.
  struct Piece {
    unsigned own_x, pass_x;
    /// Row `k` of the strip at `slot`. They repeat every kStageSlots passes.
    unsigned slot, k;

    [[nodiscard]] __device__ unsigned member() const {
      return own_x / kStripRows + pass_x / kStripRows;
    }
  };

  template <Runs kRuns>
  __device__ static Piece piece_of(Seat<T> seat, unsigned pass, unsigned first_slot) {
    if (kRuns == Runs::along_sum) {
      return {seat.line, pass * kStripRows, first_slot + seat.position / kStripRows,
              seat.position % kStripRows};
    }
    return {seat.position, pass / kStageSlots<T> * kDepth<T>, first_slot + pass % kStageSlots<T>,
            seat.line};
  }

  /// In bytes.
  template <Runs kRuns>
  __device__ static std::uint64_t distance(const Matrices& array, unsigned x, unsigned k) {
    const bool along = kRuns == Runs::along_sum;
    return std::uint64_t{along ? x : k} * array.pitch + std::uint64_t{along ? k : x} * sizeof(T);
  }

  /// The shared address of this thread's first piece. The swizzle comes last, so that the address
  /// is no sum with a uniform term: see ptx::copy_async_under().
  template <int kExtent>
  __device__ static std::uint32_t first_target(Seat<T> seat, Operand<T, kExtent>& operand) {
    const std::uint32_t plain = ptx::shared_address(&operand.lines[seat.line][seat.position]);
    return ptx::anchored(static_cast<int>(plain ^ (seat.line % 8 * kVectorBytes)));
  }

  // Both read the task before their first copy, which the compiler must assume to overwrite it.

  template <Runs kRuns>
  __device__ __forceinline__ void load_sparse(Operand<T, kTileRows>& operand, const Task& task,
                                              int first_slot) const {
    const std::uint32_t target = first_target(sparse_seat_, operand);
    const std::uint32_t mask = task.mask;
    const unsigned in_block = args_.lines.block_size - 1;
    const auto block_stride = static_cast<std::uint32_t>(args_.sparse.head_stride);
    const std::byte* sources[kMembers];
#pragma unroll
    for (int pass = 0; pass < kMembers; ++pass) {
      const Piece piece = piece_of<kRuns>(sparse_seat_, pass, first_slot);
      const unsigned k = (task.step.strips[piece.slot] * kStripRows + piece.k) & in_block;
      const unsigned x = (piece.own_x + piece.pass_x) & in_block;
      const std::uint64_t block = static_cast<unsigned>(task.blocks[piece.slot][piece.member()]);
      const auto inside = static_cast<std::uint32_t>(distance<kRuns>(args_.sparse, x, k));
      sources[pass] = task.sparse + block * block_stride + inside;
    }
#pragma unroll
    for (int pass = 0; pass < kMembers; ++pass) {
      const Piece piece = piece_of<kRuns>(sparse_seat_, pass, first_slot);
      if ((mask & bits_of(piece.slot, piece.member() / kTeam * kTeam, kTeam)) == 0) continue;
      ptx::copy_async_under(sparse_policy_, target + pass * kPassBytes, sources[pass],
                            (mask & bits_of(piece.slot, piece.member(), 1)) != 0);
    }
  }

  template <Runs kRuns>
  __device__ __forceinline__ void load_dense(Operand<T, kColumns>& operand, const Task& task,
                                             int first_slot) const {
    const std::uint32_t target = first_target(dense_seat_, operand);
    const std::byte* sources[kStageSlots<T>];
    int columns[kStageSlots<T>];
#pragma unroll
    for (int pass = 0; pass < kStageSlots<T>; ++pass) {
      const Piece piece = piece_of<kRuns>(dense_seat_, pass, first_slot);
      const int strip = task.step.strips[piece.slot];
      sources[pass] =
          task.dense + distance<kRuns>(args_.dense, piece.own_x, strip * kStripRows + piece.k);
      columns[pass] = strip == kNoStrip ? 0 : task.columns - static_cast<int>(piece.own_x);
    }
#pragma unroll
    for (int pass = 0; pass < kColumns / kStripRows; ++pass) {
      const unsigned x = piece_of<kRuns>(dense_seat_, pass, first_slot).pass_x;
      const int repeated = pass % kStageSlots<T>;
      ptx::copy_async_if(static_cast<int>(x) < columns[repeated], target + pass * kPassBytes,
                         sources[repeated] + distance<kRuns>(args_.dense, x, 0));
    }
  }

  const Arguments& args_;
  RingCursor<Task> tasks_;
  RingCursor<Stage<T, kColumns>> stages_;
  Seat<T> sparse_seat_, dense_seat_;
  ptx::CachePolicy sparse_policy_;
};

}  // namespace kops::cuda::dsd
