// The dense terms of the resident sparse softmax: biases, the mask and causality.
#pragma once

#include "core/sparse_softmax_problem.hpp"
#include "cuda/sparse/softmax_pieces.cuh"

namespace kops::cuda::sparse_softmax {

/// [batch, head, i, j], aligned to its type.
struct Term {
  Strided<4> array;
  /// Whether its rows can be read 16 bytes at a time.
  bool vectors;

  explicit Term(const Strided<4>& tensor) : array(tensor), vectors(has_vector_rows(tensor, 0)) {}
};

struct Terms {
  /// The bias and the key bias.
  Term biases[2];
  Term mask;
  int diagonal;

  explicit Terms(const SparseSoftmaxProblem& problem)
      : biases{Term(problem.bias), Term(spread_over_rows(problem.key_bias))},
        mask(problem.mask),
        diagonal(problem.diagonal) {}

 private:
  static Strided<4> spread_over_rows(const Strided<2>& keys) {
    return {keys.data, keys.dtype, {keys.stride[0], 0, 0, keys.stride[1]}, keys.present};
  }
};

/// Elements `stride` apart, packed as if they were neighbours. Rare, so kept out of line.
template <class Packed, class Element>
__device__ __noinline__ Packed gather(const Element* first, std::int64_t stride) {
  Element elements[sizeof(Packed) / sizeof(Element)];
#pragma unroll
  for (int e = 0; e < static_cast<int>(sizeof(Packed) / sizeof(Element)); ++e) {
    elements[e] = first[e * stride];
  }
  Packed packed;
  std::memcpy(static_cast<void*>(&packed), elements, sizeof(packed));
  return packed;
}

/// One f32 for each element of a vector of T.
template <class T>
using Widened = std::array<float, Vector<T>::kSize>;

/// The terms of several vectors of x, so that their loads are in flight together.
template <class T>
class TermBatch {
 public:
  static constexpr int kVectors = 2;

  /// From the share's vector `first`. Places past its last vector repeat that.
  __device__ __forceinline__ TermBatch(const Terms& terms, const Tiling& tiling, const Share& share,
                                       int first)
      : share_(share), last_column_(share.i + terms.diagonal) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const int entry = share.entry + min(first + v, share.count - 1) * share.step;
      columns_[v] = (__ldg(tiling.lines.across + entry) << tiling.block_shift) + share.column;
      kept_[v] = kOnes;
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        added_[v][e] = 0;
      }
    }
    if (terms.mask.array) read<std::uint8_t>(kept_, terms.mask, 0);
#pragma unroll 1
    for (const Term& bias : terms.biases) {
      if (!bias.array) continue;
      if (std::is_same_v<T, float> || bias.array.dtype == DType::f32) {
        add<float>(bias);
      } else {
        add<T>(bias);
      }
    }
  }

  /// Of vector `v`.
  [[nodiscard]] __device__ __forceinline__ Widened<T> scores(int v, float scale,
                                                             const Vector<T>& x) const {
    Widened<T> scores;
#pragma unroll
    for (int e = 0; e < kWidth; ++e) {
      scores[e] = fmaf(scale, static_cast<float>(x.values[e]), added_[v][e]);
    }
    // Most vectors hide nothing.
    const int visible = last_column_ + 1 - columns_[v];
    const bool has_zero_byte = ((kept_[v] - kOnes) & ~kept_[v] & kOnes << 7) != 0;
    if (visible < kWidth || has_zero_byte) {
      Flags kept = kept_[v];
      if (visible < kWidth) kept &= (Flags{1} << (8 * max(visible, 0))) - 1;
#pragma unroll
      for (int e = 0; e < kWidth; ++e) {
        if ((kept & Flags{0xff} << (8 * e)) == 0) scores[e] = -kInfinity<float>;
      }
    }
    return scores;
  }

 private:
  static constexpr int kWidth = Vector<T>::kSize;
  /// A byte for each element of a vector, as in a mask.
  using Flags = std::conditional_t<kWidth == 8, std::uint64_t, std::uint32_t>;
  static constexpr Flags kOnes = ~Flags{0} / 0xff;

  /// For each vector, a term's elements from the vector's element `first` on.
  template <class Element, class Packed>
  __device__ __forceinline__ void read(Packed (&runs)[kVectors], const Term& term,
                                       int first) const {
    const Element* row = term.array.typed_at<Element>(share_.batch, share_.head, share_.i);
    if (term.vectors) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        runs[v] = *reinterpret_cast<const Packed*>(row + columns_[v] + first);
      }
    } else {
      const std::int64_t stride = term.array.stride[3];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        runs[v] = gather<Packed>(row + (columns_[v] + first) * stride, stride);
      }
    }
  }

  template <class Bias>
  __device__ __forceinline__ void add(const Term& bias) {
#pragma unroll
    for (int first = 0; first < kWidth; first += Vector<Bias>::kSize) {
      uint4 runs[kVectors];
      read<Bias>(runs, bias, first);
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        Vector<Bias> run;
        std::memcpy(static_cast<void*>(&run), &runs[v], sizeof(run));
#pragma unroll
        for (int e = 0; e < Vector<Bias>::kSize; ++e) {
          added_[v][first + e] += static_cast<float>(run.values[e]);
        }
      }
    }
  }

  const Share& share_;
  int last_column_;
  int columns_[kVectors];
  float added_[kVectors][kWidth];
  Flags kept_[kVectors];
};

}  // namespace kops::cuda::sparse_softmax
