// A panel of an SDD operand in shared memory, and its gathering with cp.async.
#pragma once

#include "cuda/element.cuh"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/sparse/sdd_plan.hpp"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda::sdd {

constexpr int kLineVectors = kLineBytes / kVectorBytes;

/// The low three bits, in reverse. As a swizzle it also keeps apart the wider runs that two or four
/// neighbouring lines are read in.
__device__ __forceinline__ unsigned reversed(unsigned line) {
  return (line & 1) << 2 | (line & 2) | (line & 4) >> 2;
}

/// 64 lines of 128 bytes, which lie as they do in global memory. Along the sum, a line is one row
/// of a strip. Across it, a line is one term of 64 rows, or for f32 of 32: the upper two strips
/// then follow the lower two. With 16-bit values this is a SharedTile, which wgmma can read.
template <class T>
struct alignas(1024) Panel {
  static constexpr int kDepth = kLineBytes / sizeof(T);

  std::byte bytes[kPanelBytes];

  /// Where a vector lies. The offset of a sum of two places that share no bit is the XOR of theirs.
  __device__ __forceinline__ static unsigned offset(unsigned line, unsigned vector) {
    const unsigned turn = sizeof(T) == 2 ? line % kLineVectors : reversed(line);
    return line * kLineBytes + (vector ^ turn) * kVectorBytes;
  }

  /// The vector that lies constant steps from a thread's `own` offset. Only the swizzled bits are
  /// XORed, so that the rest becomes an immediate.
  __device__ __forceinline__ std::byte* after(unsigned own, unsigned lines, unsigned vectors) {
    const unsigned step = offset(lines, vectors);
    return bytes + (own ^ step % kLineBytes) + lines * kLineBytes;
  }
};

/// A thread's share of a warpgroup's copies of panels: one vector of every fourth of its warp's 16
/// lines. In either order these belong to one strip.
template <class T>
class PanelLoader {
 public:
  __device__ __forceinline__ PanelLoader(const Operand& operand, unsigned batch, unsigned head)
      : operand_(operand) {
    const unsigned line =
        threadIdx.x % kPanelThreads / kWarpSize * kStripRows + lane_index() / kLineVectors;
    const unsigned vector = lane_index() % kLineVectors;
    const unsigned element = vector * Vector<T>::kSize;
    const unsigned row = operand.along ? line : line / kDepth * kDepth + element;
    term_ = operand.along ? element : line % kDepth;
    slot_ = ptx::anchored(row / kStripRows);
    source_ = reinterpret_cast<const std::byte*>(
        operand.array.typed_at<T>(batch, head, row % kStripRows, term_));
    target_ = Panel<T>::offset(line, vector);
  }

  /// Starts copying chunk `chunk` of four `strips`. Terms from `k` on become zeros. An absent strip
  /// keeps what was there, which reaches no stored result.
  __device__ __forceinline__ void start(Panel<T>& panel, const int* strips, int chunk,
                                        int k) const {
    const int strip = strips[slot_];
    if (strip == kNoStrip) return;
    const std::byte* source = source_ + static_cast<unsigned>(strip) * operand_.strip_bytes +
                              static_cast<unsigned>(chunk) * operand_.chunk_bytes;
    const int terms = k - chunk * kDepth - term_;
    const int real_lines = operand_.along && terms > 0 ? kStripRows : terms;
#pragma unroll
    for (int line = 0; line < kStripRows; line += kWarpSize / kLineVectors) {
      ptx::copy_async(panel.after(target_, line, 0), source + line * operand_.line_bytes,
                      line < real_lines);
    }
  }

 private:
  static constexpr int kDepth = Panel<T>::kDepth;

  const Operand& operand_;
  const std::byte* source_;
  int slot_, term_;
  unsigned target_;
};

/// Calls `function` with `operand.along` as a std::bool_constant, since the instructions that read
/// panels must know the order at compile time.
template <class Function>
__device__ __forceinline__ void with_order(const Operand& operand, const Function& function) {
  if (operand.along) {
    function(std::true_type{});
  } else {
    function(std::false_type{});
  }
}

}  // namespace kops::cuda::sdd
