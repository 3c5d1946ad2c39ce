// Copies a stack of matrices into aligned lines, 16 bytes a thread at a time.
//
// Tiling: a block moves 1024 vectors: consecutive ones of the target or, when it transposes, a
// square of 128 x 128 bytes through shared memory.
//
// Limits: lines that are not contiguous are gathered by the byte, which is slow.
#include "cuda/divisor.hpp"
#include "cuda/launch.cuh"
#include "cuda/matmul/sm90_repack.hpp"
#include "cuda/ptx/early_start.cuh"
#include "cuda/tile/shifted_vector.cuh"

namespace kops::cuda::gemm {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 4;
constexpr int kVector = sizeof(uint4);
constexpr int kSquare = 128;
constexpr int kSquareVectors = kSquare / kVector;
static_assert(kThreads * kPerThread == kSquare * kSquareVectors);

/// A copy's items are vectors or squares, counted along a source line, then down, then by matrix.
struct Job {
  Repacking copy;
  /// From the source's lowest byte to past its highest.
  const std::byte* begin = nullptr;
  const std::byte* end = nullptr;
  Divisor across, down, inner_batches;
  int items = 0;
  int blocks = 0;
};

struct Item {
  int across, down, matrix;
  const std::byte* source;

  __device__ Item(const Job& job, int index)
      : across(index % job.across),
        down(index / job.across % job.down),
        matrix(index / job.across / job.down),
        source(job.copy.source.data +
               matrix % job.inner_batches * job.copy.source.stride[Stack::kInnerBatch] +
               matrix / job.inner_batches * job.copy.source.stride[Stack::kOuterBatch]) {}
};

/// The first `count` bytes of a line's elements from `start` on, one by one, and then zeros.
__device__ __forceinline__ uint4 gather_vector(const Stack& stack, const std::byte* start,
                                               int count) {
  const int wide = stack.element_bytes - 1;
  const std::int64_t stride = stack.stride[Stack::kElement];
  std::uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    const std::byte byte = i < count ? *start : std::byte{0};
    start += i % 2 < wide ? 1 : stride - wide;
    words[i / 4] |= static_cast<std::uint32_t>(byte) << i % 4 * 8;
  }
  return {words[0], words[1], words[2], words[3]};
}

/// 16 bytes of a line, read in two steps so that a thread can have several in flight.
class VectorReader {
 public:
  /// Loads the aligned vectors that hold the line's bytes from `first` on, unless they reach
  /// outside the source. What follows the line's end comes along, and TMA never reads it.
  __device__ __forceinline__ void start(const Job& job, const std::byte* line, std::int64_t first) {
    const Stack& stack = job.copy.source;
    const auto count =
        static_cast<int>(clamp_to<std::int64_t>(stack.line_bytes() - first, 0, kVector));
    if (count == 0) return;
    const std::int64_t stride = stack.stride[Stack::kElement];
    const std::byte* start = line + (first >> (stack.element_bytes - 1)) * stride;
    const auto shift = static_cast<int>(reinterpret_cast<std::uintptr_t>(start) % kVector);
    const std::byte* aligned = start - shift;
    const bool straddles = shift + count > kVector;
    if (stride != stack.element_bytes || aligned < job.begin ||
        aligned + (straddles ? 2 : 1) * kVector > job.end) {
      low_ = gather_vector(stack, start, count);
      return;
    }
    shift_ = shift;
    low_ = reinterpret_cast<const uint4*>(aligned)[0];
    if (straddles) high_ = reinterpret_cast<const uint4*>(aligned)[1];
  }

  [[nodiscard]] __device__ uint4 finish() const { return shifted_vector(low_, high_, shift_); }

 private:
  uint4 low_{}, high_{};
  int shift_ = 0;
};

__device__ void realign_vectors(const Job& job, int block) {
  const Stack& source = job.copy.source;
  const auto index = [&](int i) {
    return (block * kPerThread + i) * kThreads + static_cast<int>(threadIdx.x);
  };
  VectorReader readers[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const Item item(job, min(index(i), job.items - 1));
    readers[i].start(job, item.source + item.down * source.stride[Stack::kLine],
                     std::int64_t{item.across} * kVector);
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (index(i) >= job.items) return;
    reinterpret_cast<uint4*>(job.copy.target.data)[index(i)] = readers[i].finish();
  }
}

__device__ void transpose_square(const Job& job, int block) {
  // A line's vectors are XORed with line / 16, so that reading down columns has no bank conflicts.
  __shared__ uint4 square[kSquare][kSquareVectors];
  const Stack& source = job.copy.source;
  const Stack& target = job.copy.target;
  const Item item(job, block);
  const std::int64_t first_line = std::int64_t{item.down} * kSquare;
  const std::int64_t first_byte = std::int64_t{item.across} * kSquare;
  const int vector = static_cast<int>(threadIdx.x) % kSquareVectors;
  const int group = static_cast<int>(threadIdx.x) / kSquareVectors;
  constexpr int kGroups = kThreads / kSquareVectors;

  VectorReader readers[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const std::int64_t line =
        min(first_line + i * kGroups + group, source.extent[Stack::kLine] - 1);
    readers[i].start(job, item.source + line * source.stride[Stack::kLine],
                     first_byte + vector * kVector);
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const int line = i * kGroups + group;
    square[line][vector ^ line / kVector] = readers[i].finish();
  }
  __syncthreads();

  // A thread turns 16 lines of 4 bytes into 4 lines of 16.
  std::uint32_t words[kVector];
#pragma unroll
  for (int i = 0; i < kVector; ++i) {
    const uint4& held = square[vector * kVector + i][group / 4 ^ vector];
    words[i] = reinterpret_cast<const std::uint32_t*>(&held)[group % 4];
  }
  const std::int64_t offset = first_line + vector * kVector;
#pragma unroll
  for (int byte = 0; byte < 4; ++byte) {
    const auto column = [&](int i) {
      const unsigned pick = 0x40 + 0x11 * byte;
      return __byte_perm(__byte_perm(words[i], words[i + 1], pick),
                         __byte_perm(words[i + 2], words[i + 3], pick), 0x5410);
    };
    const std::int64_t line = first_byte + group * 4 + byte;
    if (line >= target.extent[Stack::kLine] || offset >= target.stride[Stack::kLine]) return;
    std::byte* address = target.data + item.matrix * target.stride[Stack::kInnerBatch] +
                         line * target.stride[Stack::kLine] + offset;
    *reinterpret_cast<uint4*>(address) = {column(0), column(4), column(8), column(12)};
  }
}

__global__ void __launch_bounds__(kThreads, 4)
    repack_stacks(const __grid_constant__ std::array<Job, 2> jobs) {
  ptx::follow_previous_kernel();
  const bool second = blockIdx.x >= jobs[0].blocks;
  const Job& job = jobs[second ? 1 : 0];
  const int block = static_cast<int>(blockIdx.x) - (second ? jobs[0].blocks : 0);
  if (job.copy.transposes) {
    transpose_square(job, block);
  } else {
    realign_vectors(job, block);
  }
}

Job make_job(const Repacking& copy) {
  const Stack& source = copy.source;
  std::int64_t across = copy.target.stride[Stack::kLine] / kVector;
  std::int64_t down = source.extent[Stack::kLine];
  if (copy.transposes) {
    across = ceil_div<std::int64_t>(source.line_bytes(), kSquare);
    down = ceil_div<std::int64_t>(down, kSquare);
  }
  const auto items = static_cast<int>(across * down * source.matrices());
  const std::byte* begin = source.data;
  const std::byte* end = source.data + source.element_bytes;
  for (int axis = 0; axis < Stack::kAxes; ++axis) {
    (source.stride[axis] < 0 ? begin : end) += (source.extent[axis] - 1) * source.stride[axis];
  }
  return {.copy = copy,
          .begin = begin,
          .end = end,
          .across = Divisor(static_cast<int>(across)),
          .down = Divisor(static_cast<int>(down)),
          .inner_batches = Divisor(static_cast<int>(source.extent[Stack::kInnerBatch])),
          .items = items,
          .blocks = copy.transposes ? items : ceil_div(items, kThreads * kPerThread)};
}

}  // namespace

Repacking plan_repacking(const Stack& source, bool transposes, std::int64_t alignment) {
  Stack target{.element_bytes = source.element_bytes, .extent = source.extent};
  if (transposes) std::swap(target.extent[Stack::kElement], target.extent[Stack::kLine]);
  const std::int64_t pitch = round_up(target.line_bytes(), alignment);
  const std::int64_t matrix_bytes = pitch * target.extent[Stack::kLine];
  target.stride = {target.element_bytes, pitch, matrix_bytes,
                   matrix_bytes * target.extent[Stack::kInnerBatch]};
  return {source, target, transposes};
}

void repack(std::span<const Repacking> copies, const Device& device) {
  std::array<Job, 2> jobs{};
  std::ranges::transform(copies, jobs.begin(), make_job);
  const Grid grid{.blocks = std::int64_t{jobs[0].blocks} + jobs[1].blocks,
                  .threads = kThreads,
                  .early_start = true};
  launch(repack_stacks, grid, device, jobs);
}

}  // namespace kops::cuda::gemm
