// A matmul operand as it lies in memory, and its TMA map.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

#include "core/matmul_problem.hpp"

namespace kops::cuda::gemm {

constexpr int kMaxBatchAxes = 2;
/// The width of a box, which is that of the widest swizzle.
constexpr int kBoxRowBytes = 128;

/// Matrices made of lines: the rows of a row-major one, or the columns of a column-major one.
struct Stack {
  enum Axis : std::uint8_t { kElement, kLine, kInnerBatch, kOuterBatch, kAxes };

  std::byte* data = nullptr;
  int element_bytes = 0;
  /// 1 on a batch axis along which the operand is broadcast.
  std::array<std::int64_t, kAxes> extent{};
  /// In bytes.
  std::array<std::int64_t, kAxes> stride{};

  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t line_bytes() const {
    return extent[kElement] * element_bytes;
  }
  [[nodiscard]] std::int64_t matrices() const { return extent[kInnerBatch] * extent[kOuterBatch]; }
  [[nodiscard]] std::int64_t lines() const { return extent[kLine] * matrices(); }
};

/// The rows of `matrix` as lines, over the batches of one of the problem's operands.
Stack stack_of_rows(const Strided<2>& matrix, std::int64_t rows, std::int64_t columns,
                    const MatmulProblem& problem, MatmulProblem::Operand operand);

/// Whether TMA can address it: lines that are contiguous and start at multiples of 16 bytes.
bool is_mappable(const Stack& stack);

/// In swizzled boxes of `box_lines` lines of kBoxRowBytes.
CUtensorMap make_map(const Stack& stack, int box_lines);

}  // namespace kops::cuda::gemm
