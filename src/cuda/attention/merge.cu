// Merges partial attention results, for any strides, alignment and mix of float types.
//
// Tiling: up to a warp of lanes share one row of one head. Each takes 8 channels at a time in
// 16-byte accesses, or single channels where the rows do not allow that, and runs an online softmax
// over the parts. In place is safe: a lane alone reads the channels that it writes, and a row's
// lanes meet before its lse is written.
#include <algorithm>
#include <bit>
#include <span>

#include "core/kernel.hpp"
#include "core/merge_problem.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 256;
/// One vector of the narrowest type.
constexpr int kVectorChannels = kVectorBytes / 2;
/// The parts whose loads are in flight together.
constexpr int kPartsAtOnce = 2;

static_assert(sizeof(MergeProblem) <= 4096, "the limit on a kernel's parameters");

/// 8 channels of any type that is no wider than Value. They are fetched as bits and converted
/// later, so that no load waits for a branch on the type of an earlier one.
template <class Value>
class VectorChunk {
 public:
  static constexpr int kSize = kVectorChannels;
  using Values = std::array<Value, kSize>;

  __device__ void fetch(const std::byte* address, DType dtype) {
#pragma unroll
    for (int n = 0; n < kVectors<Value>; ++n) {
      if (n * 2 < size_of(dtype)) bits_[n] = reinterpret_cast<const uint4*>(address)[n];
    }
  }

  [[nodiscard]] __device__ Values values(DType dtype) const {
    if (dtype == DType::f16) return decode<__half>();
    if (dtype == DType::bf16) return decode<__nv_bfloat16>();
    return dtype == DType::f32 ? decode<float>() : decode<Value>();
  }

  __device__ static void write(std::byte* address, DType dtype, const Values& values) {
    if (dtype == DType::f16) return encode<__half>(address, values);
    if (dtype == DType::bf16) return encode<__nv_bfloat16>(address, values);
    return dtype == DType::f32 ? encode<float>(address, values) : encode<Value>(address, values);
  }

 private:
  template <class T>
  static constexpr int kVectors = kSize / Vector<T>::kSize;

  template <class T>
  [[nodiscard]] __device__ Values decode() const {
    T elements[kSize];
    std::memcpy(static_cast<void*>(elements), bits_, sizeof(elements));
    Values result;
#pragma unroll
    for (int c = 0; c < kSize; ++c) {
      result[c] = static_cast<SumType<T>>(elements[c]);
    }
    return result;
  }

  template <class T>
  __device__ static void encode(std::byte* address, const Values& values) {
#pragma unroll
    for (int n = 0; n < kVectors<T>; ++n) {
      Vector<T> vector;
#pragma unroll
      for (int c = 0; c < Vector<T>::kSize; ++c) {
        vector.values[c] =
            static_cast<T>(static_cast<SumType<T>>(values[n * Vector<T>::kSize + c]));
      }
      vector.store(reinterpret_cast<T*>(address + n * kVectorBytes));
    }
  }

  uint4 bits_[kVectors<Value>] = {};
};

/// One channel, at any alignment.
template <class Value>
class SingleChunk {
 public:
  static constexpr int kSize = 1;
  using Values = std::array<Value, kSize>;

  __device__ void fetch(const std::byte* address, DType dtype) {
    value_ = load_as<Value>(address, dtype);
  }

  [[nodiscard]] __device__ Values values(DType /*dtype*/) const { return {value_}; }

  __device__ static void write(std::byte* address, DType dtype, const Values& values) {
    store_as(address, dtype, values[0]);
  }

 private:
  Value value_ = 0;
};

struct Place {
  std::int64_t entry, row, head;
};

template <class Value>
__device__ Value load_lse(const Strided<3>& lse, Place place) {
  const std::int64_t offset = lse.offset_of(place.entry, place.head, place.row);
  if (std::is_same_v<Value, float> || lse.dtype == DType::f32) {
    return load_unaligned<float>(lse.data + offset * std::int64_t{sizeof(float)});
  }
  return load_unaligned<Value>(lse.data + offset * std::int64_t{sizeof(Value)});
}

/// Merges the chunk at `channel`, if the row has any channels, and returns the row's lse.
template <class Value, class Chunk>
__device__ Value merge_chunk(const MergeProblem& problem, Place place, std::int64_t channel) {
  const auto address_in = [&](const Strided<4>& out) {
    return out.at(place.entry, place.row, place.head, channel);
  };
  Value top = std::numeric_limits<Value>::lowest();
  Value total = 0;
  typename Chunk::Values sums{};
#pragma unroll 1
  for (int first = 0; first < problem.part_count; first += kPartsAtOnce) {
    Chunk chunks[kPartsAtOnce];
    Value lses[kPartsAtOnce];
#pragma unroll
    for (int n = 0; n < kPartsAtOnce; ++n) {
      lses[n] = -kInfinity<Value>;
      if (first + n >= problem.part_count) continue;
      const MergeProblem::Part& part = problem.parts[first + n];
      if (problem.channels > 0) chunks[n].fetch(address_in(part.out), part.out.dtype);
      lses[n] = load_lse<Value>(part.lse, place);
    }
#pragma unroll
    for (int n = 0; n < kPartsAtOnce; ++n) {
      if (lses[n] == -kInfinity<Value>) continue;
      // Whichever side has the larger lse keeps a weight of one.
      const bool rises = lses[n] > top;
      const Value lesser = exp(rises ? top - lses[n] : lses[n] - top);
      const Value correction = rises ? lesser : 1;
      const Value weight = rises ? 1 : lesser;
      top = rises ? lses[n] : top;
      total = total * correction + weight;
      const auto values = chunks[n].values(problem.parts[first + n].out.dtype);
#pragma unroll
      for (int c = 0; c < Chunk::kSize; ++c) {
        sums[c] = sums[c] * correction + weight * values[c];
      }
    }
  }
  const Value factor = total == 0 ? 0 : 1 / total;
#pragma unroll
  for (int c = 0; c < Chunk::kSize; ++c) {
    sums[c] *= factor;
  }
  if (problem.channels > 0) Chunk::write(address_in(problem.out), problem.out.dtype, sums);
  return top + log(total);
}

/// threadIdx.x counts a row's lanes, and threadIdx.y the block's rows.
template <class Value, class Chunk>
__global__ void __launch_bounds__(kThreads)
    merge_rows(const __grid_constant__ MergeProblem problem) {
  const std::int64_t count = problem.entries * problem.rows * problem.heads;
  const std::int64_t channels = max(problem.channels, std::int64_t{1});
  // The whole block goes round together, so that __syncwarp() meets every lane.
  for (std::int64_t first = std::int64_t{blockIdx.x} * blockDim.y; first < count;
       first += std::int64_t{gridDim.x} * blockDim.y) {
    const std::int64_t index = first + threadIdx.y;
    const std::int64_t token = index / problem.heads;
    const Place place{token / problem.rows, token % problem.rows, index % problem.heads};
    Value lse = 0;
    for (std::int64_t channel = threadIdx.x * Chunk::kSize; index < count && channel < channels;
         channel += blockDim.x * Chunk::kSize) {
      lse = merge_chunk<Value, Chunk>(problem, place, channel);
    }
    __syncwarp();
    if (problem.lse && index < count && threadIdx.x == 0) {
      store(lse, problem.lse, place.entry, place.head, place.row);
    }
  }
}

template <class Value, class Chunk>
void launch_merge(const MergeProblem& problem, const Device& device) {
  const unsigned lanes =
      std::bit_ceil<unsigned>(std::min<std::int64_t>(problem.channels / Chunk::kSize, kWarpSize));
  const dim3 threads(lanes, kThreads / lanes);
  const auto blocks =
      ceil_div<std::int64_t>(problem.entries * problem.rows * problem.heads, threads.y);
  launch(merge_rows<Value, Chunk>, {striding_blocks(blocks, device), threads}, device, problem);
}

template <class Value>
void launch_in(const MergeProblem& problem, bool vectors, const Device& device) {
  if (vectors) return launch_merge<Value, VectorChunk<Value>>(problem, device);
  launch_merge<Value, SingleChunk<Value>>(problem, device);
}

void run(const MergeProblem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  bool vectors =
      problem.channels % kVectorChannels == 0 && has_vector_rows(problem.out, problem.channels);
  bool wide = problem.out.dtype == DType::f64;
  for (const auto& [out, lse] : std::span(problem.parts).first(problem.part_count)) {
    vectors = vectors && has_vector_rows(out, problem.channels);
    wide = wide || out.dtype == DType::f64 || lse.dtype == DType::f64;
  }
  if (wide) return launch_in<double>(problem, vectors, device);
  launch_in<float>(problem, vectors, device);
}

}  // namespace

extern const Kernel<MergeProblem> kMergeRows{.name = "rows", .launch = run};

}  // namespace kops::cuda
