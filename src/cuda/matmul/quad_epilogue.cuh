// From sums in shared memory to `out`, with every term fused. A thread takes a quad, four
// neighbouring columns, down several rows, and prepares once whatever those rows share.
//
// Unlike finish_element() it makes no call, which would serialise a kernel's wgmma, and it stores
// vectors where it can. Limits: see epilogue_objection() in orders.hpp.
#pragma once

#include "cuda/matmul/epilogue.cuh"
#include "cuda/ptx/cache.cuh"
#include "cuda/ptx/math.cuh"

namespace kops::cuda {

constexpr int kQuad = 4;

template <class Value>
struct alignas(kVectorBytes) Quad {
  Value values[kQuad];

  __device__ Value& operator[](int element) { return values[element]; }
  __device__ Value operator[](int element) const { return values[element]; }
};

template <class Function>
__device__ __forceinline__ void for_quad(const Function& function) {
#pragma unroll
  for (int element = 0; element < kQuad; ++element) {
    function(element);
  }
}

/// A matrix of 16- or 32-bit elements, as quads are read from it and written to it.
struct QuadArray {
  std::byte* data;
  /// In bytes.
  std::int64_t row_pitch, column_pitch;
  DType dtype;
  bool halves;

  explicit QuadArray(const Strided<2>& array)
      : data(array.data),
        row_pitch(array.stride[0] * size_of(array.dtype)),
        column_pitch(array.stride[1] * size_of(array.dtype)),
        dtype(array.dtype),
        halves(is_half(array.dtype)) {}

  /// `offset` is that of the batch, in elements.
  [[nodiscard]] __device__ std::byte* at(std::int64_t offset, std::int64_t i,
                                         std::int64_t j) const {
    return data + (offset << (halves ? 1 : 2)) + i * row_pitch + j * column_pitch;
  }

  /// The first `count` elements of a quad, and then zeros.
  [[nodiscard]] __device__ __forceinline__ Quad<float> read(const std::byte* first,
                                                            int count) const {
    Quad<unsigned> bits{};
    for_quad([&](int e) {
      const std::byte* address = first + e * column_pitch;
      if (e < count && halves) bits[e] = *reinterpret_cast<const std::uint16_t*>(address);
      if (e < count && !halves) bits[e] = *reinterpret_cast<const unsigned*>(address);
    });
    Quad<float> quad;
    for_quad([&](int e) {
      quad[e] = dtype == DType::f16 ? __half2float(__ushort_as_half(bits[e]))
                                    : __uint_as_float(halves ? bits[e] << 16 : bits[e]);
    });
    return quad;
  }

  /// `words` holds the elements as they will lie in memory.
  __device__ __forceinline__ void write(std::byte* first, int count, bool as_vector,
                                        const uint4& words) const {
    if (as_vector) {
      if (halves) *reinterpret_cast<uint2*>(first) = {words.x, words.y};
      if (!halves) *reinterpret_cast<uint4*>(first) = words;
      return;
    }
    const Quad<unsigned> word{{words.x, words.y, words.z, words.w}};
    for_quad([&](int e) {
      std::byte* address = first + e * column_pitch;
      const unsigned half = word[e / 2] >> (e % 2 * 16);
      if (e < count && halves) *reinterpret_cast<std::uint16_t*>(address) = half;
      if (e < count && !halves) *reinterpret_cast<unsigned*>(address) = word[e];
    });
  }

  /// For write().
  [[nodiscard]] __device__ __forceinline__ uint4 round(const Quad<float>& quad) const {
    uint4 words{__float_as_uint(quad[0]), __float_as_uint(quad[1]), __float_as_uint(quad[2]),
                __float_as_uint(quad[3])};
    if (dtype == DType::f16) {
      words.x = ptx::pack<__half>(quad[0], quad[1]);
      words.y = ptx::pack<__half>(quad[2], quad[3]);
    } else if (halves) {
      words.x = ptx::pack<__nv_bfloat16>(quad[0], quad[1]);
      words.y = ptx::pack<__nv_bfloat16>(quad[2], quad[3]);
    }
    return words;
  }
};

/// A fraction of the problem's size, since a short kernel waits for each line of its arguments.
struct QuadEpilogue {
  QuadArray out;
  /// Whether all whole quads of `out` are aligned vectors.
  bool vectors;
  bool has_column_scales, has_column_bias, has_one_row_scale;
  bool has_row_scales, has_row_bias, reads_out;
  /// Any of the previous three, or an activation.
  bool has_row_work;
  Activation activation;
  float alpha, beta;
  QuadArray bias, scale_a, scale_b;

  explicit QuadEpilogue(const MatmulProblem& problem)
      : out(problem.out),
        vectors(has_vector_quads(problem)),
        has_column_scales(problem.scale_b),
        has_column_bias(problem.bias && problem.bias.stride[0] == 0),
        has_one_row_scale(problem.scale_a && problem.scale_a.stride[0] == 0),
        has_row_scales(problem.scale_a && !has_one_row_scale),
        has_row_bias(problem.bias && !has_column_bias),
        reads_out(problem.beta != 0),
        has_row_work(has_row_scales || has_row_bias || reads_out ||
                     problem.activation != Activation::none),
        activation(problem.activation),
        alpha(static_cast<float>(problem.alpha)),
        beta(static_cast<float>(problem.beta)),
        bias(problem.bias),
        scale_a({problem.scale_a.data, DType::f32, {problem.scale_a.stride[0], 0}}),
        scale_b({problem.scale_b.data, DType::f32, {0, problem.scale_b.stride[0]}}) {}

 private:
  static bool has_vector_quads(const MatmulProblem& problem) {
    std::int64_t stride_bits = problem.out.stride[0];
    for (int axis = 0; axis < problem.batches.rank; ++axis) {
      stride_bits |= problem.batches.stride[axis][MatmulProblem::kOut];
    }
    return problem.out.stride[1] == 1 && stride_bits % kQuad == 0 &&
           is_aligned(problem.out.data, kQuad * size_of(problem.out.dtype));
  }
};

/// What all rows of a quad share.
struct ColumnTerms {
  float factor;
  Quad<float> scales{{1, 1, 1, 1}};
  Quad<float> biases{};
};

/// One thread's way down the quad at column `j`, a multiple of 4, from row `i`.
class QuadWriter {
 public:
  /// `columns` is how many exist from `j` on. With none, it must be given no rows.
  __device__ __forceinline__ QuadWriter(const QuadEpilogue& terms, const BatchOffsets& batch,
                                        std::int64_t i, std::int64_t j, int columns)
      : terms_(terms),
        count_(columns),
        out_(terms.out.at(batch[MatmulProblem::kOut], i, j)),
        bias_(terms.bias.at(batch[MatmulProblem::kBias], i, j)),
        scale_a_(terms.scale_a.at(0, i, 0)),
        scale_b_(terms.scale_b.at(0, 0, j)) {}

  /// Brings the scales of the rows that write() will take into L2.
  __device__ __forceinline__ void prefetch_rows(int rows, int step) const {
#pragma unroll 1
    for (int row = 0; terms_.has_row_scales && row < rows; row += step) {
      ptx::prefetch_to_l2(scale_a_ + row * terms_.scale_a.row_pitch);
    }
  }

  [[nodiscard]] __device__ __forceinline__ ColumnTerms load_columns() const {
    ColumnTerms columns{.factor = terms_.alpha};
    if (terms_.has_column_scales) columns.scales = terms_.scale_b.read(scale_b_, count_);
    if (terms_.has_column_bias) columns.biases = terms_.bias.read(bias_, count_);
    if (terms_.has_one_row_scale) columns.factor *= *reinterpret_cast<const float*>(scale_a_);
    return columns;
  }

  /// Finishes every `step`th of the next `rows` rows, whose sums lie `pitch` apart.
  template <class Sum>
  __device__ __forceinline__ void write(const ColumnTerms& columns, const Sum* sums, int pitch,
                                        int rows, int step) const {
    const bool as_vector = terms_.vectors && count_ >= kQuad;
#pragma unroll 1
    for (int row = 0; row < rows; row += step) {
      const Quad<Sum> quad = *reinterpret_cast<const Quad<Sum>*>(sums + row * pitch);
      std::byte* out = out_ + row * terms_.out.row_pitch;
      uint4 words;
      if (std::is_same_v<Sum, int> && terms_.out.dtype == DType::i32) {
        std::memcpy(&words, &quad, sizeof(words));
      } else {
        words = terms_.out.round(result(columns, quad, row, out));
      }
      terms_.out.write(out, count_, as_vector, words);
    }
  }

 private:
  template <class Sum>
  __device__ __forceinline__ Quad<float> result(const ColumnTerms& columns, const Quad<Sum>& sums,
                                                int row, const std::byte* out) const {
    Quad<float> values;
    for_quad([&](int e) { values[e] = columns.factor * static_cast<float>(sums[e]); });
    if (!terms_.has_row_work) {
      for_quad([&](int e) { values[e] = values[e] * columns.scales[e] + columns.biases[e]; });
      return values;
    }

    float row_scale = 1;
    if (terms_.has_row_scales) {
      row_scale = *reinterpret_cast<const float*>(scale_a_ + row * terms_.scale_a.row_pitch);
    }
    Quad<float> addends = columns.biases;
    if (terms_.has_row_bias)
      addends = terms_.bias.read(bias_ + row * terms_.bias.row_pitch, count_);
    if (terms_.reads_out) {
      const Quad<float> before = terms_.out.read(out, count_);
      for_quad([&](int e) { addends[e] += terms_.beta * before[e]; });
    }
    for_quad([&](int e) { values[e] = values[e] * row_scale * columns.scales[e] + addends[e]; });
    if (terms_.activation != Activation::none) {
      for_quad([&](int e) { values[e] = activate(terms_.activation, values[e]); });
    }
    return values;
  }

  const QuadEpilogue& terms_;
  int count_;
  std::byte* out_;
  const std::byte* bias_;
  const std::byte* scale_a_;
  const std::byte* scale_b_;
};

}  // namespace kops::cuda
