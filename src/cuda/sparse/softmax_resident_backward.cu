// The backward of sparse softmax, which holds each row of out and dout in shared memory between two
// passes: one for their dot product, and one for the result.
//
// Tiling: as softmax_pieces.cuh says. What does not fit of a row is read twice.
//
// Limits: f16, bf16 and f32; the rows of blocks are contiguous and aligned to 16 bytes.
#include "core/kernel.hpp"
#include "core/sparse_softmax_problem.hpp"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/reduce.cuh"
#include "cuda/sparse/softmax_pieces.cuh"

namespace kops::cuda {
namespace sparse_softmax {
namespace {

struct Backward {
  Blocks out, dout, dx;
  float scale;
};

/// The slots of each vector.
enum Slot : std::uint8_t { kOut, kDout, kBackwardSlots };

template <class T>
class BackwardPasses {
 public:
  __device__ BackwardPasses(const Backward& problem, const Tiling& tiling, const Share& share)
      : problem_(problem), tiling_(tiling), share_(share) {}

  __device__ __forceinline__ void read(Round round) {
    start_copying<T, kBackwardSlots>(problem_.out, share_, round, kOut);
    start_copying<T, kBackwardSlots>(problem_.dout, share_, round, kDout);
    ptx::wait_for_copies<0>();
#pragma unroll 1
    for (int n = 0; n < round.count; ++n) {
      const Vector<T> out = held(n, kOut);
      const Vector<T> dout = held(n, kDout);
      float dot = 0;
#pragma unroll
      for (int e = 0; e < Vector<T>::kSize; ++e) {
        dot = fmaf(static_cast<float>(out.values[e]), static_cast<float>(dout.values[e]), dot);
      }
      own_dot_ += dot;
    }
  }

  __device__ __forceinline__ void reduce() {
    row_dot_ = reduce_rows(own_dot_, Sum{}, tiling_, share_);
  }

  __device__ __forceinline__ void write(Round round) const {
    Cursor<T> target(problem_.dx, share_, round);
#pragma unroll 1
    for (int n = 0; n < round.count; ++n) {
      const Vector<T> out = held(n, kOut);
      const Vector<T> dout = held(n, kDout);
      Vector<T> dx;
#pragma unroll
      for (int e = 0; e < Vector<T>::kSize; ++e) {
        const float weight = problem_.scale * static_cast<float>(out.values[e]);
        dx.values[e] = static_cast<T>(weight * (static_cast<float>(dout.values[e]) - row_dot_));
      }
      dx.store(target.next());
    }
  }

 private:
  __device__ static Vector<T> held(int n, Slot which) {
    return Vector<T>::load(slot<T>(n * kBackwardSlots + which));
  }

  const Backward& problem_;
  const Tiling& tiling_;
  const Share& share_;
  float own_dot_ = 0, row_dot_ = 0;
};

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 4)
    differentiate_pieces(const __grid_constant__ Tiling tiling,
                         const __grid_constant__ Backward problem) {
  for_each_piece<T>(tiling, [&](const Share& share) {
    pass_twice(BackwardPasses<T>(problem, tiling, share), share, tiling.depth);
  });
}

Work work_of(const SparseSoftmaxBackwardProblem& problem) {
  return {problem.batch, problem.heads, *problem.layout, problem.out.dtype, kBackwardSlots};
}

const char* reject_backward(const SparseSoftmaxBackwardProblem& problem, const Device& /*device*/) {
  return reject(work_of(problem), problem.scale, {&problem.dout, &problem.out, &problem.dx});
}

std::vector<Config> backward_configs(const SparseSoftmaxBackwardProblem& problem,
                                     const Device& device) {
  return configs(work_of(problem), device);
}

void run_backward(const SparseSoftmaxBackwardProblem& problem, const Config& config,
                  std::byte* /*workspace*/, const Device& device) {
  const Tiling tiling(work_of(problem), config);
  const Backward backward{Blocks(problem.out), Blocks(problem.dout), Blocks(problem.dx),
                          static_cast<float>(problem.scale)};
  with_resident_type(problem.out.dtype, [&]<class T>(std::type_identity<T>) {
    launch_pieces<differentiate_pieces<T>>(tiling, device, backward);
  });
}

}  // namespace
}  // namespace sparse_softmax

extern const Kernel<SparseSoftmaxBackwardProblem> kSparseSoftmaxBackwardResident{
    .name = "resident",
    .reject = sparse_softmax::reject_backward,
    .configs = sparse_softmax::backward_configs,
    .launch = sparse_softmax::run_backward};

}  // namespace kops::cuda
