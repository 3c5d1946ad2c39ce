#include "cuda/matmul/sm90_stack.hpp"

#include "cuda/tile/tensor_map.hpp"

namespace kops::cuda::gemm {
namespace {

constexpr std::int64_t kAlignment = 16;

CUtensorMapDataType map_type(int element_bytes) {
  switch (element_bytes) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  }
}

}  // namespace

Stack stack_of_rows(const Strided<2>& matrix, std::int64_t rows, std::int64_t columns,
                    const MatmulProblem& problem, MatmulProblem::Operand operand) {
  const int size = size_of(matrix.dtype);
  Stack stack{.data = matrix.data,
              .element_bytes = size,
              .extent = {columns, rows, 1, 1},
              .stride = {columns == 1 ? size : matrix.stride[1] * size, matrix.stride[0] * size}};
  const auto& batches = problem.batches;
  for (int axis = 0; axis < batches.rank; ++axis) {
    const int place = Stack::kInnerBatch + batches.rank - 1 - axis;
    stack.stride[place] = batches.stride[axis][operand] * size;
    if (stack.stride[place] != 0) stack.extent[place] = batches.extent[axis];
  }
  return stack;
}

bool is_mappable(const Stack& stack) {
  for (int axis = Stack::kLine; axis < Stack::kAxes; ++axis) {
    if (stack.extent[axis] > 1 && !is_mappable_pitch(stack.stride[axis])) return false;
  }
  return stack.stride[Stack::kElement] == stack.element_bytes && is_aligned(stack.data, kAlignment);
}

CUtensorMap make_map(const Stack& stack, int box_lines) {
  std::array<cuuint64_t, Stack::kAxes> extents{};
  std::array<cuuint64_t, Stack::kAxes> strides{};
  for (int axis = 0; axis < Stack::kAxes; ++axis) {
    extents[axis] = stack.extent[axis];
    strides[axis] = stack.extent[axis] > 1 ? stack.stride[axis] : kAlignment;
  }
  const std::array<cuuint32_t, Stack::kAxes> box{
      static_cast<cuuint32_t>(kBoxRowBytes / stack.element_bytes),
      static_cast<cuuint32_t>(box_lines), 1, 1};
  return encode_tensor_map(map_type(stack.element_bytes), stack.data, extents,
                           std::span(strides).subspan(Stack::kLine), box);
}

}  // namespace kops::cuda::gemm
