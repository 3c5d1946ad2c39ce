// Softmax that reads each row once and holds it in registers.
//
// Tiling: a thread holds `kElements` values as f32, read and written in 16-byte vectors, plus one
// element each of the row's unaligned head and tail. A row takes 8 to 32 lanes, a block, or on
// Hopper a cluster of up to 16 blocks. Each thread exponentiates against its own maximum, so the
// row needs only one round of communication.
//
// Limits: f16, bf16 and f32; contiguous rows, aligned alike in x and out; no bias or mask; at most
// 32768 elements for each block of a cluster.
#include <bit>
#include <cfloat>

#include "core/kernel.hpp"
#include "core/softmax_problem.hpp"
#include "core/text.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

/// One lane for each element that a row's head or tail can have.
constexpr int kMinLanes = 8;
/// The size of a block that holds several short rows.
constexpr int kSharedBlockThreads = 128;
constexpr int kMaxThreads = 1024;
/// More would leave room for too few threads to keep memory busy.
constexpr int kMaxElements = 32;
constexpr int kPortableCluster = 8;
constexpr int kMaxCluster = 16;

template <class T>
__device__ float exponential(float x) {
  if constexpr (std::is_same_v<T, float>) {
    return expf(x);
  } else {
    return ptx::exp2(x * ptx::kLog2E);
  }
}

/// Part of a row: its maximum, and its sum of exp(x - top). `top` starts finite, so that parts
/// which hold only -inf need no case of their own.
struct alignas(8) Partial {
  float top, sum;

  __device__ static Partial nothing() { return {-FLT_MAX, 0}; }
};

template <class T>
__device__ Partial merge_lanes(Partial part, int lanes) {
  const float top = reduce_lanes(part.top, Max{}, lanes);
  return {top, reduce_lanes(part.sum * exponential<T>(part.top - top), Sum{}, lanes)};
}

/// Every warp merges the `count` parts for itself.
template <class T>
__device__ Partial merge_shared(const Partial* parts, unsigned count) {
  const unsigned lane = threadIdx.x % kWarpSize;
  return merge_lanes<T>(lane < count ? parts[lane] : Partial::nothing(), kWarpSize);
}

template <class T>
__device__ Partial merge_row(Partial part, [[maybe_unused]] unsigned cluster) {
  part = merge_lanes<T>(part, static_cast<int>(blockDim.x));
  if (blockDim.x > kWarpSize) {
    __shared__ Partial of_warp[kWarpSize];
    if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = part;
    __syncthreads();
    part = merge_shared<T>(of_warp, blockDim.x / kWarpSize);
  }
#if __CUDA_ARCH__ >= 900
  if (cluster > 1) {
    // Each block writes to all its peers, so none is read from after it has exited.
    __shared__ Partial of_block[kMaxCluster];
    __cluster_barrier_wait();  // the peers have started
    if (threadIdx.x < cluster) {
      void* slot = __cluster_map_shared_rank(&of_block[__clusterRelativeBlockRank()], threadIdx.x);
      *static_cast<Partial*>(slot) = part;
    }
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    part = merge_shared<T>(of_block, cluster);
  }
#endif
  return part;
}

/// One thread's share of a row.
template <class T, int kElements>
class RowShare {
 public:
  static constexpr int kWidth = Vector<T>::kSize;
  static constexpr int kVectors = kElements / kWidth;
  static constexpr int kHead = kElements;
  static constexpr int kTail = kElements + 1;
  static constexpr int kValues = kElements + 2;

  float values[kValues];

  /// `piece` is the block's rank among those that share the row.
  __device__ RowShare(const T* row, int length, int piece)
      : split_(row, length),
        length_(length),
        first_(static_cast<int>(piece * kVectors * blockDim.x + threadIdx.x)) {}

  /// What lies outside the row reads as -inf.
  __device__ void load(const T* row, float scale) {
    // A rounded product: fused with the subtraction of the maximum, it would leave a residue.
    const auto scaled = [&](T x) { return __fmul_rn(scale, static_cast<float>(x)); };
    Vector<T> vectors[kVectors] = {};
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (holds(i)) vectors[i] = Vector<T>::load(row + start(i));
    }
    values[kHead] = first_ < split_.head ? scaled(row[first_]) : -kInfinity<float>;
    values[kTail] = first_ < split_.tail ? scaled(row[length_ - 1 - first_]) : -kInfinity<float>;
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      const float absent = holds(i) ? 0 : -kInfinity<float>;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        values[i * kWidth + j] = fmaf(scale, static_cast<float>(vectors[i].values[j]), absent);
      }
    }
  }

  template <class Finish>
  __device__ void store(T* row, const Finish& finish) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      Vector<T> vector;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        vector.values[j] = static_cast<T>(finish(values[i * kWidth + j]));
      }
      if (holds(i)) vector.store(row + start(i));
    }
    if (first_ < split_.head) row[first_] = static_cast<T>(finish(values[kHead]));
    if (first_ < split_.tail) row[length_ - 1 - first_] = static_cast<T>(finish(values[kTail]));
  }

 private:
  [[nodiscard]] __device__ int vector(int i) const {
    return first_ + i * static_cast<int>(blockDim.x);
  }
  [[nodiscard]] __device__ bool holds(int i) const { return vector(i) < split_.vectors; }
  [[nodiscard]] __device__ int start(int i) const { return split_.vector_start(vector(i)); }

  VectorSplit<T, int> split_;
  int length_;
  int first_;
};

template <class T, int kElements, bool kLog>
__global__ void __launch_bounds__(kMaxThreads)
    softmax_resident(const __grid_constant__ SoftmaxProblem problem, float scale,
                     int log2_cluster) {
  const unsigned cluster = 1U << log2_cluster;
#if __CUDA_ARCH__ >= 900
  if (cluster > 1) __cluster_barrier_arrive_relaxed();
#endif
  // Lanes past the last row still join their warp's reductions.
  const std::int64_t row = std::int64_t{blockIdx.x >> log2_cluster} * blockDim.y + threadIdx.y;
  const int length = row < problem.rows.count ? static_cast<int>(problem.length) : 0;
  const auto offsets = problem.rows.offsets(row);
  const T* x = reinterpret_cast<const T*>(problem.x.data) + offsets[SoftmaxProblem::kX];
  T* out = reinterpret_cast<T*>(problem.out.data) + offsets[SoftmaxProblem::kOut];

  RowShare<T, kElements> share(x, length, static_cast<int>(blockIdx.x & (cluster - 1)));
  share.load(x, scale);

  Partial own = Partial::nothing();
#pragma unroll
  for (int i = 0; i < share.kValues; ++i) {
    own.top = fmaxf(own.top, share.values[i]);
  }
#pragma unroll
  for (int i = 0; i < share.kValues; ++i) {
    const float weight = exponential<T>(share.values[i] - own.top);
    own.sum += weight;
    if constexpr (!kLog) share.values[i] = weight;
  }

  const Partial whole = merge_row<T>(own, cluster);
  const float sum = whole.sum == 0 ? 1 : whole.sum;
  if constexpr (kLog) {
    const float log_sum = logf(sum);
    share.store(out, [&](float value) { return (value - whole.top) - log_sum; });
  } else {
    const float factor = exponential<T>(own.top - whole.top) / sum;
    share.store(out, [&](float weight) { return weight * factor; });
  }
}

struct Tiling {
  int elements = 0;
  int cluster = 1;

  /// The threads that each block gives to a row.
  [[nodiscard]] std::int64_t lanes(const SoftmaxProblem& problem) const {
    const auto needed = ceil_div<std::int64_t>(problem.length, elements * cluster);
    if (needed > kWarpSize || cluster > 1) return round_up<std::int64_t>(needed, kWarpSize);
    return std::max<std::int64_t>(std::bit_ceil<std::uint64_t>(needed), kMinLanes);
  }

  [[nodiscard]] Grid grid(const SoftmaxProblem& problem) const {
    const std::int64_t width = lanes(problem);
    const std::int64_t rows = width <= kWarpSize && cluster == 1 ? kSharedBlockThreads / width : 1;
    return {ceil_div(problem.rows.count, rows) * cluster, dim3(width, rows), 0, cluster};
  }
};

int max_cluster(const Device& device) {
  if (device.info().compute_capability != 90) return 1;
  // A cluster lives in one processing cluster of the chip, and only the larger parts fit 16.
  return device.info().processors >= 114 ? kMaxCluster : kPortableCluster;
}

const char* reject(const SoftmaxProblem& problem, const Device& device) {
  if (problem.x.dtype == DType::f64) return "it takes f16, bf16 and f32";
  if (problem.bias || problem.mask) return "it takes no bias or mask";
  if (!(std::abs(problem.scale) <= FLT_MAX)) return "the scale is not finite";
  if (problem.length > 1 && (problem.x.stride[0] != 1 || problem.out.stride[0] != 1)) {
    return "the axis is not contiguous";
  }
  if (!splits_alike(problem.x, SoftmaxProblem::kX, problem.out, SoftmaxProblem::kOut,
                    problem.rows)) {
    return "the rows of x and out are not aligned alike";
  }
  if (problem.length > std::int64_t{kMaxThreads} * kMaxElements * max_cluster(device)) {
    return "a row does not fit on the chip";
  }
  return nullptr;
}

/// The smallest cluster that keeps blocks within `threads`; a larger one if SMs would be idle.
Tiling spread(const SoftmaxProblem& problem, const Device& device, int elements, int threads) {
  Tiling tiling{elements};
  while (tiling.cluster < max_cluster(device)) {
    const bool idle = 2 * problem.rows.count * tiling.cluster <= device.info().processors;
    if (tiling.lanes(problem) <= (idle ? std::min(threads, 256) : threads)) break;
    tiling.cluster *= 2;
  }
  return tiling;
}

std::vector<Config> configs(const SoftmaxProblem& problem, const Device& device) {
  std::vector<Config> found;
  for (const int elements : {kMaxElements, 16}) {
    // Rows that would leave most of this share empty are left to a smaller one.
    if (elements > 16 && problem.length <= elements * kMinLanes / 2) continue;
    for (const int threads : {512, 256, 128, kMaxThreads}) {
      const Tiling tiling = spread(problem, device, elements, threads);
      if (tiling.lanes(problem) > kMaxThreads) continue;
      if (tiling.grid(problem).blocks > kMaxBlocks) continue;
      Config config{concat("e", elements, "c", tiling.cluster), {elements, tiling.cluster}};
      const auto same = [&](const Config& other) { return other.name == config.name; };
      if (std::none_of(found.begin(), found.end(), same)) found.push_back(std::move(config));
    }
  }
  return found;
}

template <auto kKernel>
void launch_tiling(const SoftmaxProblem& problem, const Tiling& tiling, const Device& device) {
  if (tiling.cluster > kPortableCluster) {
    raise_limit<kKernel, cudaFuncAttributeNonPortableClusterSizeAllowed>(1);
  }
  launch(kKernel, tiling.grid(problem), device, problem, static_cast<float>(problem.scale),
         std::countr_zero<unsigned>(tiling.cluster));
}

template <class T, bool kLog>
void launch_type(const SoftmaxProblem& problem, const Tiling& tiling, const Device& device) {
  if (tiling.elements == kMaxElements) {
    launch_tiling<softmax_resident<T, kMaxElements, kLog>>(problem, tiling, device);
  } else {
    launch_tiling<softmax_resident<T, 16, kLog>>(problem, tiling, device);
  }
}

void run(const SoftmaxProblem& problem, const Config& config, std::byte* /*workspace*/,
         const Device& device) {
  const Tiling tiling{static_cast<int>(config.knobs[0]), static_cast<int>(config.knobs[1])};
  with_float_type(problem.x.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, double>) {
      (problem.log ? launch_type<T, true> : launch_type<T, false>)(problem, tiling, device);
    }
  });
}

}  // namespace

extern const Kernel<SoftmaxProblem> kSoftmaxResident{
    .name = "resident", .reject = reject, .configs = configs, .launch = run};

}  // namespace kops::cuda
