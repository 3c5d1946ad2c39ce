#include "cuda/matmul/cublaslt_objection.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <tuple>

#include "cuda/matmul/cublaslt_library.hpp"
#include "cuda/matmul/cublaslt_storage.hpp"

namespace kops::cuda {
namespace {

constexpr std::int64_t kInt32Max = std::numeric_limits<std::int32_t>::max();
/// Many of its kernels put the batch on a grid axis of this size.
constexpr std::int64_t kMaxBatches = 65535;
/// cuBLASLt takes one batch axis; outer ones cost a launch for each of their entries.
constexpr std::int64_t kMaxLaunches = 256;

const char* layout_objection(const Strided<2>& matrix, std::int64_t rows, std::int64_t columns,
                             const MatmulProblem& problem, int operand) {
  const Storage storage(matrix, rows, columns);
  if (storage.pitch == 0) return "a matrix is neither row-major nor column-major";
  // Before toolkit 13.2, one algorithm family gives wrong results past this.
  if (storage.pitch * size_of(matrix.dtype) > kInt32Max) return "a row is 2 GiB or more apart";
  if (inner_batch_stride(problem, operand) < 0) return "a batch stride is negative";
  const int alignment = alignment_of(matrix, storage, problem, operand);
  if (alignment < size_of(matrix.dtype)) return "a matrix is not aligned to its type";

  // Other 8-bit layouts are refused or, for int8, have given wrong results.
  if (size_of(problem.a.dtype) != 1) return nullptr;
  if (storage.transposed != (operand == MatmulProblem::kA)) {
    return "8-bit inputs must both be contiguous along K";
  }
  const bool whole_vectors =
      problem.k % 16 == 0 && problem.m * size_of(problem.out.dtype) % 16 == 0;
  return alignment >= 16 && whole_vectors ? nullptr : "8-bit products need rows of whole 16 bytes";
}

const char* terms_objection(const MatmulProblem& problem) {
  // Its ReLU turns NaN into zero, and its GELU is a coarse approximation.
  if (problem.activation != Activation::none) return "it takes no activation";
  if (problem.alpha == 0) return "with alpha 0 it would hide NaN in a and b";
  if (problem.a.dtype == DType::i8 && problem.out.dtype != DType::i32) {
    return "it turns int8 only into int32";
  }
  // One algorithm family hangs on this before toolkit 13.2.
  if (is_fp8(problem.a.dtype) && problem.beta != 0) return "it takes no beta with fp8";
  for (const Strided<1>* scale : {&problem.scale_a, &problem.scale_b}) {
    if (scale->stride[0] != 0 || !is_aligned(scale->data, 16)) {
      return "it takes only single scales, aligned to 16 bytes";
    }
  }

  if (!problem.bias) return nullptr;
  bool one_vector = problem.bias.stride[0] == 1 && problem.bias.stride[1] == 0;
  for (const auto& strides : std::span(problem.batches.stride).first(problem.batches.rank)) {
    one_vector = one_vector && strides[MatmulProblem::kBias] == 0;
  }
  // With fp8 inputs and an f32 result, it would read the bias as bf16.
  const bool same_type = problem.bias.dtype == problem.out.dtype &&
                         (!is_fp8(problem.a.dtype) || problem.out.dtype != DType::f32);
  if (one_vector && same_type && is_aligned(problem.bias.data, 16)) return nullptr;
  return "its bias is one vector along out's contiguous axis, of out's type, aligned to 16 bytes";
}

}  // namespace

const char* cublaslt_objection(const MatmulProblem& original) {
  const MatmulProblem problem = with_column_major_result(original);
  const auto [m, n, k] = std::tuple(problem.m, problem.n, problem.k);
  if (k == 0) return "K is 0";
  if (std::max({m, n, k}) > kInt32Max) return "a size is 2^31 or more";
  if (inner_batches(problem) > kMaxBatches) return "more than 65535 batches";
  if (problem.batches.count / inner_batches(problem) > kMaxLaunches) {
    return "the batch axes do not share one stride";
  }
  if (problem.a.dtype == DType::e5m2 && problem.b.dtype == DType::e5m2) {
    return "it does not multiply e5m2 by e5m2";
  }
  if (Storage(problem.out, m, n).transposed) return "out is neither row-major nor column-major";
  for (const char* objection : {layout_objection(problem.a, m, k, problem, MatmulProblem::kA),
                                layout_objection(problem.b, k, n, problem, MatmulProblem::kB),
                                layout_objection(problem.out, m, n, problem, MatmulProblem::kOut),
                                terms_objection(problem)}) {
    if (objection != nullptr) return objection;
  }
  return Cublaslt::get() == nullptr ? "libcublasLt was not found" : nullptr;
}

}  // namespace kops::cuda
