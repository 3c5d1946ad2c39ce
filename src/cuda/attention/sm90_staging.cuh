// Brings a warp's 16 rows of a bias or mask to shared memory, one key block at a time. Each warp
// has a buffer of its own, so no barrier is needed.
//
// Rows may start at any address. They are copied as the aligned 16-byte chunks that cover them, and
// so keep their misalignment, which the reader adds back.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cuda/attention/sm90_shared.cuh"
#include "cuda/ptx/copy_async.cuh"

namespace kops::cuda::sm90 {

/// Waits for all that the warp has staged.
__device__ __forceinline__ void finish_staging() {
  ptx::wait_for_all_copies();
  __syncwarp();
}

/// The rows from `query` and `kKeys` keys from `key`. The block ends within the sequence, but both
/// may be negative: rows before the sequence repeat its first, and keys before it hold garbage.
template <class Element, int kKeys>
struct StagedBlock {
  const Strided<4>& term;
  /// Element (0, 0) of the head.
  const std::byte* origin;
  int query, key;
  std::byte* buffer;

  /// The warp must be done with the buffer.
  __device__ __forceinline__ void start() const {
    if (is_regular()) {
      copy_regular_rows();
    } else if (is_contiguous()) {
      copy_any_rows();
    } else {
      gather();
    }
  }

  /// Calls function(value, element) for each score.
  template <class Function>
  __device__ __forceinline__ void visit(Accumulator<kKeys>& scores,
                                        const Function& function) const {
    const int lane = anchored_lane();
    const int row = lane / kQuadLanes;
    const int column = 2 * (lane % kQuadLanes);
    const int starts[2] = {start_of(row), start_of(row + 8)};
    const Element* rows[2] = {reinterpret_cast<const Element*>(buffer + starts[0]) + column,
                              reinterpret_cast<const Element*>(buffer + starts[1]) + column};
    if (__all_sync(kAllLanes, (starts[0] | starts[1]) % sizeof(Pair) == 0)) {
      scores.for_each([&](float& value, int half, int offset) {
        const Pair pair = reinterpret_cast<const Pair*>(rows[half])[offset / 2];
        const auto bits = static_cast<Bits<kSize>>(pair >> (offset % 2 * 8 * kSize));
        Element element;
        std::memcpy(static_cast<void*>(&element), &bits, kSize);
        function(value, element);
      });
    } else {
      scores.for_each(
          [&](float& value, int half, int offset) { function(value, rows[half][offset]); });
    }
  }

  /// Whether all queries share one row, and it holds no zero.
  [[nodiscard]] __device__ __forceinline__ bool is_one_true_row() const {
    if (term.stride[2] != 0) return false;
    const auto* row = reinterpret_cast<const Element*>(buffer + start_of(0));
    const int lane = anchored_lane();
    bool all_true = true;
#pragma unroll
    for (int first = 0; first < kKeys; first += kWarpSize) {
      all_true &= row[first + lane] != 0;
    }
    return __all_sync(kAllLanes, all_true);
  }

 private:
  template <int kBytes>
  using Bits =
      std::conditional_t<kBytes <= 2, std::conditional_t<kBytes == 1, std::uint8_t, std::uint16_t>,
                         std::conditional_t<kBytes == 4, std::uint32_t, std::uint64_t>>;

  static constexpr int kSize = sizeof(Element);
  static constexpr int kRowBytes = kKeys * kSize;
  static constexpr int kPitch = staged_pitch(kKeys, kSize);
  static_assert(kKeys % kWarpSize == 0);
  using Pair = Bits<2 * kSize>;

  // Up to eight lanes share a row, and so take whole 128-byte lines.
  static constexpr int kRowLanes = std::min(8, kRowBytes / kVectorBytes);
  static constexpr int kRowsAtOnce = kWarpSize / kRowLanes;
  static constexpr int kBytesAtOnce = kRowLanes * kVectorBytes;

  [[nodiscard]] __device__ bool is_contiguous() const { return term.stride[3] == 1; }

  /// A sequence with no keys has one block, all of padding.
  [[nodiscard]] __device__ bool is_empty() const { return key + kKeys <= 0; }

  /// For contiguous keys.
  [[nodiscard]] __device__ const std::byte* source_of(int row) const {
    return origin + (max(query + row, 0) * term.stride[2] + key) * kSize;
  }

  __device__ static int misalignment(const std::byte* address) {
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % kVectorBytes);
  }

  /// Where in the buffer a row's first element lies.
  [[nodiscard]] __device__ int start_of(int row) const {
    return (term.stride[2] == 0 ? 0 : row * kPitch) +
           (is_contiguous() ? misalignment(source_of(row)) : 0);
  }

  /// Sixteen distinct rows of whole chunks, with no padding.
  [[nodiscard]] __device__ bool is_regular() const {
    const bool aligned =
        misalignment(origin + key * kSize) == 0 && term.stride[2] * kSize % kVectorBytes == 0;
    return is_contiguous() && term.stride[2] != 0 && aligned && query >= 0 && key >= 0;
  }

  __device__ __forceinline__ void copy_regular_rows() const {
    const int lane = anchored_lane();
    const int own = lane % kRowLanes * kVectorBytes;
    const std::byte* source = source_of(lane / kRowLanes) + own;
    std::byte* target = buffer + lane / kRowLanes * kPitch + own;
#pragma unroll
    for (int row = 0; row < kWarpRows; row += kRowsAtOnce) {
#pragma unroll
      for (int offset = 0; offset < kRowBytes; offset += kBytesAtOnce) {
        ptx::copy_async(target + row * kPitch + offset, source + offset, true);
      }
      source += kRowsAtOnce * kSize * term.stride[2];
    }
  }

  __device__ __forceinline__ void copy_any_rows() const {
    const int lane = anchored_lane();
    const int own = lane % kRowLanes * kVectorBytes;
    const int rows = is_empty() ? 0 : staged_rows(term);
    const int padding = max(-key, 0) * kSize;
#pragma unroll 1
    for (int first = 0; first < rows; first += kRowsAtOnce) {
      const int row = first + lane / kRowLanes;
      const int shift = misalignment(source_of(row));
      const std::byte* source = source_of(row) - shift + own;
      std::byte* target = buffer + row * kPitch + own;
#pragma unroll
      for (int offset = 0; offset < kRowBytes; offset += kBytesAtOnce) {
        const bool holds_keys = own + offset + kVectorBytes > shift + padding;
        ptx::copy_async_prefix_if(row < rows && holds_keys, target + offset, source + offset,
                                  kVectorBytes);
      }
      const bool has_tail = row < rows && own == 0 && shift > 0;
      ptx::copy_async_prefix_if(has_tail, target + kRowBytes, source + kRowBytes, shift);
    }
  }

  /// Element by element, and not in the background.
  __device__ __forceinline__ void gather() const {
    const int lane = anchored_lane();
    const int rows = is_empty() ? 0 : staged_rows(term);
#pragma unroll 1
    for (int row = 0; row < rows; ++row) {
      const Element* source =
          reinterpret_cast<const Element*>(origin) + max(query + row, 0) * term.stride[2];
      auto* target = reinterpret_cast<Element*>(buffer + row * kPitch);
#pragma unroll
      for (int first = 0; first < kKeys; first += kWarpSize) {
        target[first + lane] = __ldg(source + max(key + first + lane, 0) * term.stride[3]);
      }
    }
  }
};

}  // namespace kops::cuda::sm90
