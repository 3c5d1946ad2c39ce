// The gradient of the sinks, for any strides, alignment and float type.
//
// Tiling: a block takes one head, so that the sum needs neither workspace nor atomics. It is linear
// in each row's delta, so the lanes that share a row weigh their parts of it without meeting.
#include "cuda/attention/backward_extras.hpp"

#include <algorithm>
#include <bit>

#include "cuda/attention/padding.hpp"
#include "cuda/element.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 1024;

/// A row takes `lanes` threads and a sequence `slots` such groups. Both are powers of two.
struct Sharing {
  int lanes, slots;
  bool vectors;
};

/// One lane's part of dout . out.
template <class T>
__device__ SumType<T> partial_dot(const AttentionBackwardProblem& problem, Sharing sharing,
                                  std::int64_t b, std::int64_t row, std::int64_t head, int lane) {
  using Value = SumType<T>;
  const Strided<4>& out = problem.forward.out;
  const int width = sharing.vectors ? Vector<T>::kSize : 1;
  Value dot = 0;
#pragma unroll 1
  for (std::int64_t channel = lane * width; channel < problem.forward.value_size;
       channel += sharing.lanes * width) {
    if (sharing.vectors) {
      const auto left = Vector<T>::load(problem.dout.typed_at<T>(b, row, head, channel));
      const auto right = Vector<T>::load(out.typed_at<T>(b, row, head, channel));
#pragma unroll
      for (int n = 0; n < Vector<T>::kSize; ++n) {
        dot += static_cast<Value>(left.values[n]) * static_cast<Value>(right.values[n]);
      }
    } else {
      dot += static_cast<Value>(load_unaligned<T>(problem.dout.at(b, row, head, channel))) *
             static_cast<Value>(load_unaligned<T>(out.at(b, row, head, channel)));
    }
  }
  return dot;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_sink_gradients(const __grid_constant__ AttentionBackwardProblem problem, Sharing sharing) {
  using Value = SumType<T>;
  const AttentionProblem& forward = problem.forward;
  const int thread = static_cast<int>(threadIdx.x);
  const int lane = thread % sharing.lanes;
  const int per_sequence = sharing.lanes * sharing.slots;

  for (std::int64_t head = blockIdx.x; head < forward.heads; head += gridDim.x) {
    const auto sink = load<Value>(forward.sinks, head);
    double sum = 0;
    for (std::int64_t b = thread / per_sequence; b < forward.batch; b += kThreads / per_sequence) {
      const auto [start, length] = forward.queries[b];
      for (std::int64_t row = start + thread % per_sequence / sharing.lanes; row < start + length;
           row += sharing.slots) {
        const auto lse = load_unaligned<Value>(forward.lse.at(b, head, row));
        Value delta = partial_dot<T>(problem, sharing, b, row, head, lane);
        if (problem.dlse && lane == 0) {
          delta -= load_unaligned<Value>(problem.dlse.at(b, head, row));
        }
        // Rounding can leave lse below a huge sink. Not fmin, which would drop a NaN.
        const Value weight = exp(sink > lse ? 0 : sink - lse);
        if (lse != -kInfinity<Value>) sum -= weight * delta;
      }
    }
    sum = reduce_row(sum, Sum{});
    if (thread == 0) store(sum, problem.dsinks, head);
  }
}

/// The least power of two that reaches `count`, but at most `limit`.
int threads_for(std::int64_t count, int limit) {
  return static_cast<int>(std::bit_ceil<unsigned>(std::min<std::int64_t>(count, limit)));
}

void write_sink_gradients(const AttentionBackwardProblem& problem, const Device& device) {
  const AttentionProblem& forward = problem.forward;
  const bool vectors = has_vector_rows(forward.out, forward.value_size) &&
                       has_vector_rows(problem.dout, forward.value_size);
  const int width = vectors ? kVectorBytes / size_of(forward.out.dtype) : 1;
  const int lanes = threads_for(forward.value_size / width, kWarpSize);
  const Sharing sharing{lanes, threads_for(forward.queries.expected_length, kThreads / lanes),
                        vectors};
  with_float_type(forward.out.dtype, [&]<class T>(std::type_identity<T>) {
    launch(sum_sink_gradients<T>, {striding_blocks(forward.heads, device), kThreads}, device,
           problem, sharing);
  });
}

}  // namespace

void write_sink_and_padding_gradients(const AttentionBackwardProblem& problem,
                                      const Device& device) {
  fill_padded_gradients(problem, device);
  if (problem.dsinks && problem.forward.heads > 0) write_sink_gradients(problem, device);
}

}  // namespace kops::cuda
