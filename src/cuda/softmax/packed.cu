// Softmax of short rows that lie one after another, and so start anywhere within a sector.
//
// Tiling: a block moves a run of rows to and from shared memory in whole vectors, with no regard
// for where rows end. In between, 2 or 8 lanes take a row into registers, element by element.
//
// Limits: f16, bf16 and f32; compact x and out, aligned to 16 bytes; no bias or mask; rows of up to
// 256 elements that are not whole vectors or sectors.
#include <cfloat>

#include "core/kernel.hpp"
#include "core/softmax_problem.hpp"
#include "core/text.hpp"
#include "cuda/element.cuh"
#include "cuda/prefetch.cuh"
#include "cuda/ptx/sm80.cuh"
#include "cuda/ptx/sm90.cuh"
#include "cuda/reduce.cuh"
#include "cuda/softmax/values.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kFewLanes = 2;
constexpr int kManyLanes = 8;
/// The most elements that a lane holds. It skips those past the row a group at a time.
constexpr int kElements = 32;
constexpr int kGroup = 4;
constexpr int kSectorBytes = 32;

/// Calls visit(k, exists) for a lane's elements k, which are the columns lane + k * kLanes. Only in
/// the last group does `exists` cost anything.
template <int kLanes, int kFirst = 0, class Visit>
__device__ __forceinline__ void for_each_element(int length, const Visit& visit) {
  // Recursive, since the exit from a loop would index the registers at run time.
  if ((kFirst + kGroup) * kLanes > length) {
    const int rest = length - static_cast<int>(threadIdx.x % kLanes);
#pragma unroll
    for (int k = kFirst; k < kFirst + kGroup; ++k) {
      visit(k, k * kLanes < rest);
    }
    return;
  }
#pragma unroll
  for (int k = kFirst; k < kFirst + kGroup; ++k) {
    visit(k, true);
  }
  if constexpr (kFirst + kGroup < kElements)
    for_each_element<kLanes, kFirst + kGroup>(length, visit);
}

/// In place. `own` is the lane's first element.
template <class T, int kLanes>
__device__ __forceinline__ void normalise_row(T* own, int length, float scale, bool log) {
  float values[kElements];
  // Finite, so that a row of -inf needs no case of its own.
  float top = -FLT_MAX;
  for_each_element<kLanes>(length, [&](int k, bool exists) {
    // A rounded product: fused with the subtraction of the maximum, it would leave a residue.
    values[k] = exists ? __fmul_rn(scale, static_cast<float>(own[k * kLanes])) : -kInfinity<float>;
    top = fmaxf(top, values[k]);
  });
  top = reduce_lanes(top, Max{}, kLanes);

  float sum = 0;
  for_each_element<kLanes>(length, [&](int k, bool /*exists*/) {
    const float weight = softmax::exponential<T>(values[k] - top);
    sum += weight;
    values[k] = log ? values[k] - top : weight;
  });
  sum = reduce_lanes(sum, Sum{}, kLanes);
  if (sum == 0) sum = 1;

  const float factor = log ? 1 : __fdividef(1, sum);
  const float shift = log ? -logf(sum) : 0;
  for_each_element<kLanes>(length, [&](int k, bool exists) {
    if (exists) own[k * kLanes] = static_cast<T>(fmaf(values[k], factor, shift));
  });
}

/// Within a round. Long rows of a warp lie apart, since neighbours that differ by nearly a multiple
/// of 128 bytes would meet in the same banks.
template <int kLanes>
__device__ __forceinline__ unsigned row_of_thread() {
  if constexpr (kLanes == kFewLanes) return threadIdx.x / kLanes;
  return threadIdx.x % kWarpSize / kLanes * (kThreads / kWarpSize) + threadIdx.x / kWarpSize;
}

/// A block takes `span` of the `count` elements: `rounds` rows for each kLanes threads.
template <class T, int kLanes>
__global__ void __launch_bounds__(kThreads)
    softmax_packed(const T* x, T* out, std::int64_t count, int span, int rounds, int length,
                   float scale, bool log, unsigned prefetchers) {
  constexpr int kWidth = Vector<T>::kSize;
  extern __shared__ uint4 held_vectors[];
  T* held = reinterpret_cast<T*>(held_vectors);
  const std::int64_t first = std::int64_t{blockIdx.x} * span;
  const auto size = static_cast<unsigned>(min(count - first, std::int64_t{span}));
  const unsigned whole = size - size % kWidth;
  // Only the last block can end in part of a vector.
  const unsigned loose = whole + threadIdx.x;
  x += first;
  out += first;

  if (blockIdx.x < prefetchers) {
#pragma unroll 1
    for (unsigned i = threadIdx.x * kWidth; i < whole; i += kThreads * kWidth) {
      prefetch_to_l2(x + i);
    }
  }
  ptx::follow_previous_kernel();
#pragma unroll 1
  for (unsigned i = threadIdx.x * kWidth; i < whole; i += kThreads * kWidth) {
    ptx::copy_async(held + i, x + i, true);
  }
  ptx::commit_copies();
  if (loose < size) held[loose] = x[loose];
  ptx::wait_for_copies<0>();
  __syncthreads();

  // Rows past the last are worked on too, and never stored.
  T* own = held + row_of_thread<kLanes>() * length + threadIdx.x % kLanes;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round, own += kThreads / kLanes * length) {
    normalise_row<T, kLanes>(own, length, scale, log);
  }
  __syncthreads();

#pragma unroll 1
  for (unsigned i = threadIdx.x * kWidth; i < whole; i += kThreads * kWidth) {
    Vector<T>::load(held + i).store(out + i);
  }
  if (loose < size) out[loose] = held[loose];
}

int row_lanes(const SoftmaxProblem& problem) {
  return problem.length <= kFewLanes * kElements ? kFewLanes : kManyLanes;
}

const char* reject(const SoftmaxProblem& problem, const Device& /*device*/) {
  if (problem.x.dtype == DType::f64) return "it takes f16, bf16 and f32";
  if (problem.bias || problem.mask) return "it takes no bias or mask";
  if (!(std::abs(problem.scale) <= FLT_MAX)) return "the scale is not finite in f32";
  if (problem.length > kManyLanes * kElements) return "it takes rows of up to 256 elements";
  // Such rows collide in shared memory, and `resident` moves them well.
  const int unit = row_lanes(problem) == kFewLanes ? kVectorBytes : kSectorBytes;
  if (problem.length * size_of(problem.x.dtype) % unit == 0) return "the rows are aligned";
  const auto compact = [&](const Strided<1>& array, int operand) {
    return array.stride[0] == 1 && is_aligned(array.data, kVectorBytes) && problem.rows.rank == 1 &&
           problem.rows.stride[0][operand] == problem.length;
  };
  if (!compact(problem.x, SoftmaxProblem::kX) || !compact(problem.out, SoftmaxProblem::kOut)) {
    return "it takes several rows, compact and aligned to 16 bytes";
  }
  return problem.rows.count > kMaxBlocks ? "too many rows for one grid" : nullptr;
}

/// Enough rounds to keep memory busy, unless SMs would go short of blocks.
std::vector<Config> configs(const SoftmaxProblem& problem, const Device& device) {
  constexpr std::int64_t kLaneElements = 48;
  constexpr std::int64_t kMaxRounds = 8;
  constexpr std::int64_t kBlocksPerProcessor = 8;
  const std::int64_t lanes = row_lanes(problem);
  const std::int64_t wanted = ceil_div(kLaneElements, ceil_div(problem.length, lanes));
  const std::int64_t spare =
      problem.rows.count * lanes / kThreads / kBlocksPerProcessor / device.info().processors;
  const auto rounds = clamp_to<std::int64_t>(std::min(wanted, spare), 1, kMaxRounds);
  std::vector<Config> found{{concat("r", rounds), {rounds}}};
  if (rounds > 1) found.push_back({concat("r", rounds / 2), {rounds / 2}});
  return found;
}

void run(const SoftmaxProblem& problem, const Config& config, std::byte* /*workspace*/,
         const Device& device) {
  const int lanes = row_lanes(problem);
  const auto rounds = static_cast<int>(config.knobs[0]);
  const auto length = static_cast<int>(problem.length);
  const int span = kThreads / lanes * rounds * length;
  const std::int64_t count = problem.rows.count * length;
  with_float_type(problem.x.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, double>) {
      const Grid grid{.blocks = ceil_div<std::int64_t>(count, span),
                      .threads = kThreads,
                      .shared_bytes = span * sizeof(T),
                      .early_start = true};
      launch(lanes == kFewLanes ? softmax_packed<T, kFewLanes> : softmax_packed<T, kManyLanes>,
             grid, device, problem.x.typed_at<T>(0), problem.out.typed_at<T>(0), count, span,
             rounds, length, static_cast<float>(problem.scale), problem.log,
             prefetching_blocks(kThreads, device));
    }
  });
}

}  // namespace

extern const Kernel<SoftmaxProblem> kSoftmaxPacked{
    .name = "packed", .reject = reject, .configs = configs, .launch = run};

}  // namespace kops::cuda
