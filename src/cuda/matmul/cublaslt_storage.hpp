// How a product's matrices lie in cuBLASLt's column-major terms. A row-major result swaps the
// operands, since epilogues and large batches exclude cuBLASLt's own row-major order.
#pragma once

#include <utility>

#include "core/matmul_problem.hpp"
#include "cuda/matmul/orders.hpp"

namespace kops::cuda {

inline MatmulProblem with_column_major_result(const MatmulProblem& problem) {
  return problem.out.stride[0] == 1 ? problem : transposed_product(problem);
}

/// How a matrix lies in memory: as columns `pitch` apart, or as rows when transposed.
struct Storage {
  bool transposed = false;
  std::int64_t pitch = 0;

  /// `pitch` stays zero when there is no such form.
  Storage(const Strided<2>& matrix, std::int64_t rows, std::int64_t columns) {
    const auto [row_stride, column_stride] = matrix.stride;
    transposed = row_stride != 1 && (column_stride == 1 || rows > 1);
    const auto [inner, outer] = transposed ? std::pair(columns, rows) : std::pair(rows, columns);
    const std::int64_t inner_stride = transposed ? column_stride : row_stride;
    const std::int64_t outer_stride = transposed ? row_stride : column_stride;
    if (inner > 1 && inner_stride != 1) return;
    // A lone column may claim any pitch, and a round one admits the most kernels.
    pitch = outer == 1 ? round_up<std::int64_t>(inner, 16) : outer_stride;
    if (pitch < inner) pitch = 0;
  }
};

inline int alignment_of(const Strided<2>& matrix, const Storage& storage,
                        const MatmulProblem& problem, int operand) {
  std::int64_t stride_bits = storage.pitch;
  for (int axis = 0; axis < problem.batches.rank; ++axis) {
    stride_bits |= problem.batches.stride[axis][operand];
  }
  return common_alignment(256, matrix.data, stride_bits * size_of(matrix.dtype));
}

inline std::int64_t inner_batches(const MatmulProblem& problem) {
  return problem.batches.rank == 0 ? 1 : problem.batches.extent[problem.batches.rank - 1];
}

inline std::int64_t inner_batch_stride(const MatmulProblem& problem, int operand) {
  return problem.batches.rank == 0 ? 0 : problem.batches.stride[problem.batches.rank - 1][operand];
}

}  // namespace kops::cuda
