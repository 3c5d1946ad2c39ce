// Sparse softmax that holds each row in shared memory between two passes: one for its maximum and
// sum, and one for the result.
//
// Tiling: as softmax_pieces.cuh says. Without terms a thread holds x as it is stored. With them it
// holds f32 weights, so that they are read only once. What does not fit of a row is read twice.
//
// Limits: f16, bf16 and f32; the rows of blocks are contiguous and aligned to 16 bytes.
#include <cfloat>

#include "core/kernel.hpp"
#include "cuda/ptx/copy_async.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/reduce.cuh"
#include "cuda/sparse/softmax_terms.cuh"

namespace kops::cuda {
namespace sparse_softmax {
namespace {

struct Forward {
  Blocks x, out;
  Terms terms;
  float scale, hidden_row;
};

template <std::size_t kCount, class Combine>
__device__ __forceinline__ float fold(const std::array<float, kCount>& values, Combine combine) {
  float result = values[0];
#pragma unroll
  for (std::size_t e = 1; e < kCount; ++e) {
    result = combine(result, values[e]);
  }
  return result;
}

template <class T>
__device__ __forceinline__ Widened<T> widen(const Vector<T>& vector) {
  Widened<T> values;
#pragma unroll
  for (int e = 0; e < Vector<T>::kSize; ++e) {
    values[e] = static_cast<float>(vector.values[e]);
  }
  return values;
}

/// Passes over NaN. 16-bit values are compared two at a time.
template <class T>
__device__ __forceinline__ float largest(const Vector<T>& vector) {
  if constexpr (std::is_same_v<T, float>) {
    return fold(widen(vector), Max{});
  } else {
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    Pair pairs[4];
    std::memcpy(static_cast<void*>(pairs), &vector, sizeof(pairs));
    const Pair top = __hmax2(__hmax2(pairs[0], pairs[1]), __hmax2(pairs[2], pairs[3]));
    return static_cast<float>(__hmax(top.x, top.y));
  }
}

/// Part of a row: its maximum, and the sum of its weights, exp(rate * (value - top)).
template <class T>
class Partial {
 public:
  /// `rate` is positive.
  __device__ explicit Partial(float rate) : rate_(kSingle ? rate : rate * ptx::kLog2E) {}

  [[nodiscard]] __device__ float top() const { return top_; }

  /// Adds values, the largest of which is `largest`. Returns their weights under the new maximum.
  __device__ __forceinline__ Widened<T> add(Widened<T> values, float largest) {
    const float old_top = top_;
    top_ = fmaxf(top_, largest);
#pragma unroll
    for (int e = 0; e < Vector<T>::kSize; ++e) {
      values[e] = weight(values[e]);
    }
    sum_ = fmaf(sum_, weight(old_top), fold(values, Sum{}));
    return values;
  }

  /// The whole row's, ready for probability(). The whole block must call it.
  [[nodiscard]] __device__ __forceinline__ Partial merged(const Tiling& tiling, const Share& share,
                                                          float hidden_row) const {
    Partial row = *this;
    row.top_ = reduce_rows(top_, Max{}, tiling, share);
    const float sum = reduce_rows(sum_ * row.weight(top_), Sum{}, tiling, share);
    const float divisor = sum == 0 ? 1 + hidden_row : sum;
    row.normaliser_ = kSingle ? 1 / divisor : -__log2f(divisor);
    return row;
  }

  [[nodiscard]] __device__ float probability(float value) const {
    // In the exponent the division is free, and accurate enough for a 16-bit result.
    return kSingle ? weight(value) * normaliser_
                   : ptx::exp2(fmaf(value - top_, rate_, normaliser_));
  }

 private:
  static constexpr bool kSingle = std::is_same_v<T, float>;

  /// The difference comes first: fused with a product, it would leave a residue for huge values.
  [[nodiscard]] __device__ float weight(float value) const {
    const float exponent = (value - top_) * rate_;
    return kSingle ? expf(exponent) : ptx::exp2(exponent);
  }

  float rate_;
  /// Finite, so that a row of -inf needs no case of its own.
  float top_ = -FLT_MAX;
  float sum_ = 0, normaliser_ = 0;
};

template <class T, bool kScored>
class ForwardPasses {
 public:
  __device__ ForwardPasses(const Forward& problem, const Tiling& tiling, const Share& share)
      : problem_(problem),
        tiling_(tiling),
        share_(share),
        own_(kScored ? 1 : problem.scale),
        row_(own_) {}

  __device__ __forceinline__ void read(Round round) {
    start_copying<T, kSlots>(problem_.x, share_, round);
    if constexpr (kScored) {
      constexpr int kBatch = TermBatch<T>::kVectors;
#pragma unroll 1
      for (int n = 0; n < round.count; n += kBatch) {
        const TermBatch<T> terms(problem_.terms, tiling_, share_, round.first + n);
        ptx::wait_for_copies<0>();
#pragma unroll
        for (int v = 0; v < kBatch; ++v) {
          if (n + v < round.count) weigh(n + v, terms.scores(v, problem_.scale, held_x(n + v)));
        }
      }
    } else {
      ptx::wait_for_copies<0>();
#pragma unroll 1
      for (int n = 0; n < round.count; ++n) {
        const Vector<T> x = held_x(n);
        own_.add(widen(x), largest(x));
      }
    }
  }

  __device__ __forceinline__ void reduce() {
    row_ = own_.merged(tiling_, share_, problem_.hidden_row);
  }

  __device__ __forceinline__ void write(Round round) const {
    Cursor<T> target(problem_.out, share_, round);
#pragma unroll 1
    for (int n = 0; n < round.count; ++n) {
      const Widened<T> values = probabilities(n);
      Vector<T> result;
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        result.values[e] = static_cast<T>(values[e]);
      }
      result.store(target.next());
    }
  }

 private:
  static constexpr int kWidth = Vector<T>::kSize;
  static constexpr int kSlotWidth = Vector<float>::kSize;
  static constexpr int kSlots = kScored ? kWidth / kSlotWidth : 1;

  __device__ static Vector<T> held_x(int n) { return Vector<T>::load(slot<T>(n * kSlots)); }

  /// Replaces the held vector `n` with its weights, and notes the maximum that they refer to.
  __device__ __forceinline__ void weigh(int n, const Widened<T>& scores) {
    const Widened<T> weights = own_.add(scores, fold(scores, Max{}));
    word(tiling_, n, threadIdx.x) = own_.top();
#pragma unroll
    for (int part = 0; part < kSlots; ++part) {
      Vector<float> held;
      std::memcpy(&held, &weights[part * kSlotWidth], sizeof(held));
      held.store(slot<float>(n * kSlots + part));
    }
  }

  [[nodiscard]] __device__ __forceinline__ Widened<T> probabilities(int n) const {
    Widened<T> values;
    if constexpr (kScored) {
      const float factor = row_.probability(word(tiling_, n, threadIdx.x));
#pragma unroll
      for (int part = 0; part < kSlots; ++part) {
        const auto weights = Vector<float>::load(slot<float>(n * kSlots + part));
#pragma unroll
        for (int e = 0; e < kSlotWidth; ++e) {
          values[part * kSlotWidth + e] = weights.values[e] * factor;
        }
      }
    } else {
      values = widen(held_x(n));
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        values[e] = row_.probability(values[e]);
      }
    }
    return values;
  }

  const Forward& problem_;
  const Tiling& tiling_;
  const Share& share_;
  Partial<T> own_, row_;
};

template <class T, bool kScored>
__global__ void __launch_bounds__(kMaxThreads, kScored ? 3 : 4)
    normalise_pieces(const __grid_constant__ Tiling tiling,
                     const __grid_constant__ Forward problem) {
  for_each_piece<T>(tiling, [&](const Share& share) {
    pass_twice(ForwardPasses<T, kScored>(problem, tiling, share), share, tiling.depth);
  });
}

/// The plain variant finds the maximum before it scales, so odd scales count as terms.
bool is_scored(const SparseSoftmaxProblem& problem) {
  return problem.bias || problem.key_bias || problem.mask ||
         problem.diagonal != SparseSoftmaxProblem::kNotCausal || problem.scale < 0x1p-30 ||
         problem.scale > 0x1p30;
}

Work work_of(const SparseSoftmaxProblem& problem) {
  Work work{problem.batch, problem.heads, *problem.layout, problem.x.dtype};
  if (is_scored(problem)) {
    work.slots = is_half(work.dtype) ? 2 : 1;
    work.words = 1;
    work.terms = true;
  }
  return work;
}

const char* reject_forward(const SparseSoftmaxProblem& problem, const Device& /*device*/) {
  if (!is_aligned(problem.bias.data, size_of(problem.bias.dtype)) ||
      !is_aligned(problem.key_bias.data, size_of(problem.key_bias.dtype))) {
    return "a bias is not aligned to its type";
  }
  return reject(work_of(problem), problem.scale, {&problem.x, &problem.out});
}

std::vector<Config> forward_configs(const SparseSoftmaxProblem& problem, const Device& device) {
  return configs(work_of(problem), device);
}

void run_forward(const SparseSoftmaxProblem& problem, const Config& config,
                 std::byte* /*workspace*/, const Device& device) {
  const Tiling tiling(work_of(problem), config);
  const Forward forward{Blocks(problem.x), Blocks(problem.out), Terms(problem),
                        static_cast<float>(problem.scale), problem.hidden_row};
  with_resident_type(problem.x.dtype, [&]<class T>(std::type_identity<T>) {
    if (is_scored(problem)) {
      launch_pieces<normalise_pieces<T, true>>(tiling, device, forward);
    } else {
      launch_pieces<normalise_pieces<T, false>>(tiling, device, forward);
    }
  });
}

}  // namespace
}  // namespace sparse_softmax

extern const Kernel<SparseSoftmaxProblem> kSparseSoftmaxResident{
    .name = "resident",
    .reject = sparse_softmax::reject_forward,
    .configs = sparse_softmax::forward_configs,
    .launch = sparse_softmax::run_forward};

}  // namespace kops::cuda
