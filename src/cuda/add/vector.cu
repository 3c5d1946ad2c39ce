// out = x + y in 16-byte packs, which start at aligned addresses of `out`.
//
// Tiling: a thread takes one pack of three tensors that are each a single run, aligned alike. That
// kernel is as short as can be, since small sums last about a microsecond. Otherwise a thread takes
// two packs of a row, and reads each input as a vector, as one broadcast value, or element by
// element.
//
// Limits: tensors aligned to their type; contiguous rows in `out`; under 2^31 packs.
#include "core/add_problem.hpp"
#include "core/kernel.hpp"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
#include "cuda/prefetch.cuh"
#include "cuda/ptx/sm90.cuh"
#include "cuda/row_offsets.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 128;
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
__global__ void __launch_bounds__(kThreads) add_run(const T* x, const T* y, T* out, unsigned packs,
                                                    int head, int tail, unsigned prefetchers) {
  const unsigned pack = blockIdx.x * kThreads + threadIdx.x;
  const std::int64_t first = std::int64_t{pack} * Vector<T>::kSize;
  if (blockIdx.x < prefetchers && pack < packs) {
    prefetch_to_l2(x + first);
    prefetch_to_l2(y + first);
  }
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
  int count;
  Divisor row_threads;
  Offsets offsets;
};

/// A row of one tensor.
template <class T>
class Row {
 public:
  static constexpr int kWidth = Vector<T>::kSize;

  __device__ __forceinline__ Row(const Rows& rows, int row, int operand)
      : start_(rows.data[operand] + rows.offsets.of(row, operand)), step_(rows.steps[operand]) {}

  /// The elements between the row and the 16-byte boundary before it.
  [[nodiscard]] __device__ __forceinline__ int lead() const {
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(start_) % kVectorBytes / sizeof(T));
  }

  /// As bits, or the compiler would split even the vectors into their elements.
  [[nodiscard]] __device__ __forceinline__ uint4 read(std::int64_t column,
                                                      PackBounds bounds) const {
    const std::byte* source = start_ + column * step_;
    if (bounds.limit == kWidth && step_ == sizeof(T) && is_aligned(source, kVectorBytes)) {
      return *reinterpret_cast<const uint4*>(source);
    }
    if (step_ == 0) {
      Packed<T> copies;
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        copies.values[e] = *reinterpret_cast<const T*>(source);
      }
      return reinterpreted<uint4>(copies);
    }
    return reinterpreted<uint4>(Packed<T>::gather(source, step_, bounds, T{}));
  }

  __device__ __forceinline__ void write(std::int64_t column, PackBounds bounds,
                                        const Packed<T>& pack) const {
    std::byte* target = start_ + column * static_cast<int>(sizeof(T));
    if (bounds.limit == kWidth) {
      pack.store(target);
    } else {
      pack.scatter(target, sizeof(T), bounds);
    }
  }

 private:
  std::byte* start_;
  std::int64_t step_;
};

template <class T>
__global__ void __launch_bounds__(kThreads) add_rows(const __grid_constant__ Rows rows) {
  constexpr int kWidth = Vector<T>::kSize;
  const auto thread = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  const int row = thread / rows.row_threads;
  if (row >= rows.count) return;
  const Row<T> x(rows, row, AddProblem::kX);
  const Row<T> y(rows, row, AddProblem::kY);
  const Row<T> out(rows, row, AddProblem::kOut);

  std::int64_t columns[kRowPacksPerThread];
  PackBounds bounds[kRowPacksPerThread];
#pragma unroll
  for (int i = 0; i < kRowPacksPerThread; ++i) {
    const int pack = thread % rows.row_threads + i * rows.row_threads.value();
    columns[i] = std::int64_t{pack} * kWidth - out.lead();
    const int before = pack == 0 ? out.lead() : 0;
    const auto end = static_cast<int>(clamp_to<std::int64_t>(rows.length - columns[i], 0, kWidth));
    bounds[i] = {-before, 1, end - before};
  }
  ptx::follow_previous_kernel();

  uint4 xs[kRowPacksPerThread];
  uint4 ys[kRowPacksPerThread];
#pragma unroll
  for (int i = 0; i < kRowPacksPerThread; ++i) {
    xs[i] = x.read(columns[i], bounds[i]);
    ys[i] = y.read(columns[i], bounds[i]);
  }
#pragma unroll
  for (int i = 0; i < kRowPacksPerThread; ++i) {
    out.write(columns[i], bounds[i],
              add_packs<T>(reinterpreted<Packed<T>>(xs[i]), reinterpreted<Packed<T>>(ys[i])));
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
    if (!is_aligned(array->data, size_of(array->dtype))) {
      return "a tensor is not aligned to its type";
    }
  }
  const bool fits = problem.rows.count * packs_per_row(problem) <= Offsets::kMaxRows;
  return fits ? nullptr : "too many elements for one grid";
}

template <class T>
void launch_run(const AddProblem& problem, Grid grid, const Device& device) {
  T* out = problem.out.typed_at<T>(0);
  const auto gap = (0 - reinterpret_cast<std::uintptr_t>(out)) % kVectorBytes / sizeof(T);
  const auto head = static_cast<int>(std::min<std::int64_t>(gap, problem.length));
  const std::int64_t packs = (problem.length - head) / Vector<T>::kSize;
  const auto tail = static_cast<int>((problem.length - head) % Vector<T>::kSize);
  grid.blocks = ceil_div<std::int64_t>(packs + head + tail, kThreads);
  launch(add_run<T>, grid, device, problem.x.typed_at<T>(head), problem.y.typed_at<T>(head),
         out + head, static_cast<unsigned>(packs), head, tail,
         prefetching_blocks(kThreads, device));
}

template <class T>
void launch_rows(const AddProblem& problem, Grid grid, const Device& device) {
  constexpr int kSize = sizeof(T);
  const int row_threads = ceil_div(static_cast<int>(packs_per_row(problem)), kRowPacksPerThread);
  const Rows rows{.data = {problem.x.data, problem.y.data, problem.out.data},
                  .steps = {problem.x.stride[0] * kSize, problem.y.stride[0] * kSize, kSize},
                  .length = problem.length,
                  .count = static_cast<int>(problem.rows.count),
                  .row_threads = Divisor(row_threads),
                  .offsets = Offsets(problem.rows, {kSize, kSize, kSize})};
  grid.blocks = ceil_div<std::int64_t>(problem.rows.count * row_threads, kThreads);
  launch(add_rows<T>, grid, device, rows);
}

void run(const AddProblem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  const Grid grid{.threads = kThreads, .early_start = true};
  with_float_type(problem.out.dtype, [&]<class T>(std::type_identity<T>) {
    (is_one_run(problem) ? launch_run<T> : launch_rows<T>)(problem, grid, device);
  });
}

}  // namespace

extern const Kernel<AddProblem> kAddVector{.name = "vector", .reject = reject, .launch = run};

}  // namespace kops::cuda
