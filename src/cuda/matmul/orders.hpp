// The orders in which a product's matrices lie, for kernels that read them in 16-byte chunks.
#pragma once

#include <utility>

#include "core/matmul_problem.hpp"

namespace kops::cuda {

/// (a b)' = b' a'
inline MatmulProblem transposed_product(MatmulProblem problem) {
  std::swap(problem.m, problem.n);
  std::swap(problem.a, problem.b);
  std::swap(problem.scale_a, problem.scale_b);
  for (Strided<2>* matrix : {&problem.a, &problem.b, &problem.out, &problem.bias}) {
    *matrix = transposed(*matrix);
  }
  for (auto& strides : problem.batches.stride) {
    std::swap(strides[MatmulProblem::kA], strides[MatmulProblem::kB]);
  }
  return problem;
}

/// The same product, turned if that makes the rows of `out` contiguous.
inline MatmulProblem with_row_major_result(const MatmulProblem& problem) {
  return problem.out.stride[0] == 1 ? transposed_product(problem) : problem;
}

/// An input as lines of K elements: the rows of `a`, or the columns of `b`.
struct Factor {
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  MatmulProblem::Operand operand = MatmulProblem::kA;
  std::int64_t lines = 0;
  /// Whether memory runs along K. If not, it runs across the lines.
  bool along_depth = true;
  /// Bytes from one contiguous run to the next; zero for a lone run.
  std::int64_t pitch = 0;
  /// Whether in every batch it is made of such runs, each aligned to 16 bytes.
  bool aligned = false;
};

/// Operand kA or kB.
inline Factor factor_of(const MatmulProblem& problem, MatmulProblem::Operand operand) {
  constexpr int kChunkBytes = 16;
  const bool is_a = operand == MatmulProblem::kA;
  const Strided<2> matrix = is_a ? problem.a : transposed(problem.b);
  const std::int64_t lines = is_a ? problem.m : problem.n;
  const auto [line_stride, depth_stride] = matrix.stride;
  const int size = size_of(matrix.dtype);

  std::int64_t batch_bits = 0;
  for (int axis = 0; axis < problem.batches.rank; ++axis) {
    batch_bits |= problem.batches.stride[axis][operand];
  }
  const auto aligned = [&](std::int64_t pitch) {
    return common_alignment(kChunkBytes, matrix.data, (pitch | batch_bits) * size) == kChunkBytes;
  };
  if ((depth_stride == 1 || problem.k == 1) && aligned(line_stride)) {
    return {matrix.data, matrix.dtype, operand, lines, true, line_stride * size, true};
  }
  const bool across_lines = (line_stride == 1 || lines == 1) && aligned(depth_stride);
  return {matrix.data, matrix.dtype, operand, lines, false, depth_stride * size, across_lines};
}

/// Why tensor cores cannot be fed from a and b as they lie, or null.
inline const char* factor_objection(const MatmulProblem& problem) {
  const Factor a = factor_of(problem, MatmulProblem::kA);
  const Factor b = factor_of(problem, MatmulProblem::kB);
  if (!a.aligned || !b.aligned) {
    return "a or b is not row- or column-major, with a start and strides of whole 16 bytes";
  }
  if (size_of(a.dtype) == 1 && !(a.along_depth && b.along_depth)) {
    return "8-bit inputs must both be contiguous along K";
  }
  return nullptr;
}

/// Why the fused epilogues cannot read and write whole elements, or null.
inline const char* epilogue_objection(const MatmulProblem& problem) {
  const auto aligned = [](const auto& array) {
    return !array || is_aligned(array.data, size_of(array.dtype));
  };
  const bool all = aligned(problem.out) && aligned(problem.bias) && aligned(problem.scale_a) &&
                   aligned(problem.scale_b);
  return all ? nullptr : "out, bias or a scale is not aligned to its type";
}

}  // namespace kops::cuda
