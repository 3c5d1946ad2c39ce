// out = x + y in 16-byte packs, which start at aligned addresses of `out`.
//
// Tiling: a thread takes one pack of three tensors that are each a single run, aligned alike. That
// kernel is as short as can be, since small sums last about a microsecond. Otherwise a thread takes
// two packs, from any rows, and reads each input as a vector, as one broadcast value, or element by
// element.
//
// Limits: tensors aligned to their type; contiguous rows in `out`; under 2^31 packs.
#include "core/add_problem.hpp"
#include "core/kernel.hpp"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "cuda/ptx/sm90.cuh"
#include "cuda/row_offsets.cuh"

namespace kops::cuda {
namespace {

constexpr int kMaxThreads = 512;
constexpr int kRowPacksPerThread = 2;

using Offsets = RowOffsets<AddProblem::kOperands>;

template <class T>
using Packed = Pack<T, Vector<T>::kSize>;

template <class T>
__device__ __forceinline__ T add_pair(T x, T y) {
  return static_cast<T>(static_cast<SumType<T>>(x) + static_cast<SumType<T>>(y));
}

template <class T>
__device__ __forceinline__ Packed<T> add_packs(const Packed<T>& x, const Packed<T>& y) {
  Packed<T> sum;
  if constexpr (sizeof(T) == 2) {
    // Rounded once, so the same as a sum in f32.
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
#pragma unroll
    for (int e = 0; e < Vector<T>::kSize; e += 2) {
      const Pair pair =
          __hadd2(Pair(x.values[e], x.values[e + 1]), Pair(y.values[e], y.values[e + 1]));
      sum.values[e] = pair.x;
      sum.values[e + 1] = pair.y;
    }
  } else {
#pragma unroll
    for (int e = 0; e < Vector<T>::kSize; ++e) {
      sum.values[e] = x.values[e] + y.values[e];
    }
  }
  return sum;
}

/// The pointers are to the first of `packs` whole packs. Threads past those add the `head` elements
/// before them and the `tail` after them.
template <class T>
__global__ void __launch_bounds__(kMaxThreads)
    add_run(const T* x, const T* y, T* out, unsigned packs, int head, int tail) {
  const unsigned pack = blockIdx.x * blockDim.x + threadIdx.x;
  const std::int64_t first = std::int64_t{pack} * Vector<T>::kSize;
  ptx::follow_previous_kernel();
  if (pack < packs) {
    const auto sum = add_packs<T>(Packed<T>::load(reinterpret_cast<const std::byte*>(x + first)),
                                  Packed<T>::load(reinterpret_cast<const std::byte*>(y + first)));
    sum.store(reinterpret_cast<std::byte*>(out + first));
  } else if (const int edge = static_cast<int>(pack - packs) - head; edge < tail) {
    const std::int64_t index = edge < 0 ? edge : std::int64_t{packs} * Vector<T>::kSize + edge;
    out[index] = add_pair(x[index], y[index]);
  }
}

struct Rows {
  std::array<std::byte*, AddProblem::kOperands> data;
  /// Along a row, in bytes.
  std::array<std::int64_t, AddProblem::kOperands> steps;
  std::int64_t length;
  int packs;
  Divisor packs_per_row;
  Offsets offsets;
};

/// One pack's place in all three tensors.
template <class T>
class Place {
 public:
  Place() = default;

  __device__ __forceinline__ Place(const Rows& rows, int pack) : row_(pack / rows.packs_per_row) {
    std::byte* row = rows.data[AddProblem::kOut] + rows.offsets.of(row_, AddProblem::kOut);
    const auto lead =
        static_cast<int>(reinterpret_cast<std::uintptr_t>(row) % kVectorBytes / sizeof(T));
    first_ = std::int64_t{pack % rows.packs_per_row} * kWidth - lead;
    target_ = row + first_ * static_cast<int>(sizeof(T));
    const int before = first_ < 0 ? lead : 0;
    const auto end = static_cast<int>(clamp_to<std::int64_t>(rows.length - first_, 0, kWidth));
    bounds_ = {-before, 1, pack < rows.packs ? end - before : 0};
  }

  [[nodiscard]] __device__ __forceinline__ Packed<T> read(const Rows& rows, int operand) const {
    const std::int64_t step = rows.steps[operand];
    const std::byte* source = rows.data[operand] + rows.offsets.of(row_, operand) + first_ * step;
    if (whole() && step == sizeof(T) && is_aligned(source, kVectorBytes)) {
      return Packed<T>::load(source);
    }
    if (whole() && step == 0) {
      Packed<T> copies;
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        copies.values[e] = *reinterpret_cast<const T*>(source);
      }
      return copies;
    }
    return Packed<T>::gather(source, step, bounds_, T{});
  }

  __device__ __forceinline__ void write(const Packed<T>& pack) const {
    if (whole()) {
      pack.store(target_);
    } else {
      pack.scatter(target_, sizeof(T), bounds_);
    }
  }

 private:
  static constexpr int kWidth = Vector<T>::kSize;

  [[nodiscard]] __device__ __forceinline__ bool whole() const { return bounds_.limit == kWidth; }

  int row_;
  /// The column of the first element, which may lie before the row.
  std::int64_t first_;
  std::byte* target_;
  PackBounds bounds_;
};

template <class T>
__global__ void __launch_bounds__(kMaxThreads) add_rows(const __grid_constant__ Rows rows) {
  Place<T> places[kRowPacksPerThread];
#pragma unroll
  for (int i = 0; i < kRowPacksPerThread; ++i) {
    places[i] = {
        rows, static_cast<int>((blockIdx.x * kRowPacksPerThread + i) * blockDim.x + threadIdx.x)};
  }
  ptx::follow_previous_kernel();

  Packed<T> xs[kRowPacksPerThread];
  Packed<T> ys[kRowPacksPerThread];
#pragma unroll
  for (int i = 0; i < kRowPacksPerThread; ++i) {
    xs[i] = places[i].read(rows, AddProblem::kX);
    ys[i] = places[i].read(rows, AddProblem::kY);
  }
#pragma unroll
  for (int i = 0; i < kRowPacksPerThread; ++i) {
    places[i].write(add_packs<T>(xs[i], ys[i]));
  }
}

/// The most that any row of `out` touches.
std::int64_t packs_per_row(const AddProblem& problem) {
  const int size = size_of(problem.out.dtype);
  std::int64_t strides = 0;
  for (int axis = 0; axis < problem.rows.rank; ++axis) {
    strides |= problem.rows.stride[axis][AddProblem::kOut];
  }
  const int lead = kVectorBytes - common_alignment(kVectorBytes, problem.out.data, strides * size);
  return ceil_div<std::int64_t>(lead + problem.length * size, kVectorBytes);
}

bool is_one_run(const AddProblem& problem) {
  return problem.rows.count == 1 && problem.x.stride[0] == 1 && problem.y.stride[0] == 1 &&
         splits_alike(problem.x, AddProblem::kX, problem.out, AddProblem::kOut, problem.rows) &&
         splits_alike(problem.y, AddProblem::kY, problem.out, AddProblem::kOut, problem.rows);
}

const char* reject(const AddProblem& problem, const Device& /*device*/) {
  if (problem.out.stride[0] != 1) return "the innermost axis of out is not contiguous";
  for (const Strided<1>* array : {&problem.x, &problem.y, &problem.out}) {
    if (!is_aligned(array->data, size_of(array->dtype)))
      return "a tensor is not aligned to its type";
  }
  const bool fits = problem.rows.count * packs_per_row(problem) <= Offsets::kMaxRows;
  return fits ? nullptr : "too many elements for one grid";
}

std::vector<Config> configs(const AddProblem& /*problem*/, const Device& /*device*/) {
  return {{"t256", {256}}, {"t128", {128}}, {"t512", {512}}, {"t64", {64}}};
}

template <class T>
void launch_run(const AddProblem& problem, Grid grid, const Device& device) {
  T* out = problem.out.typed_at<T>(0);
  const auto gap = (0 - reinterpret_cast<std::uintptr_t>(out)) % kVectorBytes / sizeof(T);
  const auto head = static_cast<int>(std::min<std::int64_t>(gap, problem.length));
  const std::int64_t packs = (problem.length - head) / Vector<T>::kSize;
  const auto tail = static_cast<int>((problem.length - head) % Vector<T>::kSize);
  grid.blocks = ceil_div<std::int64_t>(packs + head + tail, grid.threads.x);
  launch(add_run<T>, grid, device, problem.x.typed_at<T>(head), problem.y.typed_at<T>(head),
         out + head, static_cast<unsigned>(packs), head, tail);
}

template <class T>
void launch_rows(const AddProblem& problem, Grid grid, const Device& device) {
  constexpr int kSize = sizeof(T);
  const auto row_packs = static_cast<int>(packs_per_row(problem));
  const Rows rows{.data = {problem.x.data, problem.y.data, problem.out.data},
                  .steps = {problem.x.stride[0] * kSize, problem.y.stride[0] * kSize, kSize},
                  .length = problem.length,
                  .packs = static_cast<int>(problem.rows.count * row_packs),
                  .packs_per_row = Divisor(row_packs),
                  .offsets = Offsets(problem.rows, {kSize, kSize, kSize})};
  grid.blocks = ceil_div<std::int64_t>(rows.packs, grid.threads.x * kRowPacksPerThread);
  launch(add_rows<T>, grid, device, rows);
}

void run(const AddProblem& problem, const Config& config, std::byte* /*workspace*/,
         const Device& device) {
  const Grid grid{.threads = dim3(config.knobs[0]),
                  .early_start = device.info().compute_capability == 90};
  with_float_type(problem.out.dtype, [&]<class T>(std::type_identity<T>) {
    (is_one_run(problem) ? launch_run<T> : launch_rows<T>)(problem, grid, device);
  });
}

}  // namespace

extern const Kernel<AddProblem> kAddVector{
    .name = "vector", .reject = reject, .configs = configs, .launch = run};

}  // namespace kops::cuda
