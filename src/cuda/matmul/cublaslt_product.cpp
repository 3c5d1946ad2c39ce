#include "cuda/matmul/cublaslt_product.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.hpp"
#include "core/once.hpp"
#include "cuda/admission.hpp"
#include "cuda/matmul/orders.hpp"
#include "cuda/runtime.hpp"

namespace kops::cuda {
namespace {

constexpr std::int64_t kInt32Max = std::numeric_limits<std::int32_t>::max();
/// Many of its kernels put the batch on a grid axis of this size.
constexpr std::int64_t kMaxBatches = 65535;
/// cuBLASLt takes one batch axis; outer ones cost a launch for each of their entries.
constexpr std::int64_t kMaxLaunches = 256;

MatmulProblem with_column_major_result(const MatmulProblem& problem) {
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

int alignment_of(const Strided<2>& matrix, const Storage& storage, const MatmulProblem& problem,
                 int operand) {
  std::int64_t stride_bits = storage.pitch;
  for (int axis = 0; axis < problem.batches.rank; ++axis) {
    stride_bits |= problem.batches.stride[axis][operand];
  }
  return common_alignment(256, matrix.data, stride_bits * size_of(matrix.dtype));
}

std::int64_t inner_batches(const MatmulProblem& problem) {
  return problem.batches.rank == 0 ? 1 : problem.batches.extent[problem.batches.rank - 1];
}

std::int64_t inner_batch_stride(const MatmulProblem& problem, int operand) {
  return problem.batches.rank == 0 ? 0 : problem.batches.stride[problem.batches.rank - 1][operand];
}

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

const char* epilogue_objection(const MatmulProblem& problem) {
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

cudaDataType_t cuda_type(DType dtype) {
  switch (dtype) {
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::f64: return CUDA_R_64F;
    case DType::e4m3: return CUDA_R_8F_E4M3;
    case DType::e5m2: return CUDA_R_8F_E5M2;
    case DType::i8: return CUDA_R_8I;
    case DType::i32: return CUDA_R_32I;
    default: return CUDA_R_32F;
  }
}

cublasComputeType_t compute_type(const MatmulProblem& problem) {
  if (problem.a.dtype == DType::i8) return CUBLAS_COMPUTE_32I;
  if (problem.a.dtype == DType::f64) return CUBLAS_COMPUTE_64F;
  return problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cudaDataType_t scalar_type(const MatmulProblem& problem) {
  return cuda_type(accumulator_type(problem.a.dtype));
}

/// alpha or beta, in each type that cuBLASLt may want.
struct Scalar {
  double wide;
  float single = static_cast<float>(wide);
  std::int32_t whole = wide != 0 ? 1 : 0;  // integer products take no other values

  [[nodiscard]] const void* as(cudaDataType_t type) const {
    if (type == CUDA_R_64F) return &wide;
    return type == CUDA_R_32I ? static_cast<const void*>(&whole) : &single;
  }
};

/// NVIDIA's known issue 6288786: in toolkit 13.3, asking for algorithms invalidates the capture of
/// any blocking stream. Offering none would leave a slow kernel in the plan, and in the graph.
void expect_no_capture_to_ruin(const Cublaslt& library) {
  if (library.GetCudartVersion() / 10 != 1303) return;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (cudaStreamIsCapturing(cudaStreamLegacy, &status) != cudaErrorStreamCaptureImplicit) return;
  unsupported(
      "the cuBLASLt of CUDA 13.3 cannot plan a product while a blocking stream is captured; run "
      "this call once before the capture, or capture a non-blocking stream");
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
                                epilogue_objection(problem)}) {
    if (objection != nullptr) return objection;
  }
  return Cublaslt::get() == nullptr ? "libcublasLt was not found" : nullptr;
}

CublasltProduct::CublasltProduct(const MatmulProblem& problem, const Device& device)
    : library_(*Cublaslt::get()),
      device_(device),
      handle_(library_.handle(device.info().index)),
      problem_(with_column_major_result(problem)),
      a_(describe(problem_.a, problem_.m, problem_.k, MatmulProblem::kA)),
      b_(describe(problem_.b, problem_.k, problem_.n, MatmulProblem::kB)),
      out_(describe(problem_.out, problem_.m, problem_.n, MatmulProblem::kOut)),
      operation_(describe_operation()) {}

auto CublasltProduct::describe(const Strided<2>& matrix, std::int64_t rows, std::int64_t columns,
                               int operand) const -> Matrix {
  const Storage storage(matrix, rows, columns);
  if (storage.transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t layout = nullptr;
  library_.check(
      library_.MatrixLayoutCreate(&layout, cuda_type(matrix.dtype), rows, columns, storage.pitch),
      "describing a matrix");
  Matrix result{{layout, library_.MatrixLayoutDestroy},
                cuda_type(matrix.dtype),
                storage.transposed,
                static_cast<std::uint32_t>(alignment_of(matrix, storage, problem_, operand))};

  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    library_.check(library_.MatrixLayoutSetAttribute(layout, attribute, &value, sizeof(value)),
                   "describing a batch");
  };
  if (problem_.batches.rank > 0) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(inner_batches(problem_)));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, inner_batch_stride(problem_, operand));
  }
  return result;
}

auto CublasltProduct::describe_operation() const -> Owned<cublasLtMatmulDesc_t> {
  cublasLtMatmulDesc_t operation = nullptr;
  library_.check(
      library_.MatmulDescCreate(&operation, compute_type(problem_), scalar_type(problem_)),
      "describing the product");
  Owned<cublasLtMatmulDesc_t> result(operation, library_.MatmulDescDestroy);

  const auto set = [&]<class Value>(cublasLtMatmulDescAttributes_t attribute, Value value) {
    library_.check(library_.MatmulDescSetAttribute(operation, attribute,
                                                   static_cast<const void*>(&value), sizeof(Value)),
                   "describing the product");
  };
  if (a_.transposed) set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  if (b_.transposed) set(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
  if (problem_.scale_a) set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, problem_.scale_a.data);
  if (problem_.scale_b) set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, problem_.scale_b.data);
  if (problem_.bias) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, problem_.bias.data);
  }
  return result;
}

/// NVIDIA's recommendation.
std::size_t CublasltProduct::max_workspace() const {
  return std::size_t{device_.info().compute_capability >= 90 ? 32U : 4U} << 20;
}

std::vector<cublasLtMatmulHeuristicResult_t> CublasltProduct::suggest(int count) const {
  expect_no_capture_to_ruin(library_);
  cublasLtMatmulPreference_t wishes = nullptr;
  library_.check(library_.MatmulPreferenceCreate(&wishes), "creating a preference");
  const Owned<cublasLtMatmulPreference_t> owner(wishes, library_.MatmulPreferenceDestroy);
  const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    library_.check(library_.MatmulPreferenceSetAttribute(wishes, attribute, &value, sizeof(value)),
                   "setting a preference");
  };
  wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{max_workspace()});
  wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
       std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a_.alignment);
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b_.alignment);
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, out_.alignment);
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, out_.alignment);

  // A failure means that it has nothing to offer, and another kernel serves.
  const RelaxedCapture relaxed;
  std::vector<cublasLtMatmulHeuristicResult_t> results(count);
  int found = 0;
  const cublasStatus_t status = library_.MatmulAlgoGetHeuristic(
      handle_, operation_.get(), a_.layout.get(), b_.layout.get(), out_.layout.get(),
      out_.layout.get(), wishes, count, results.data(), &found);
  results.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
  std::erase_if(results, [](const auto& result) { return result.state != CUBLAS_STATUS_SUCCESS; });
  return results;
}

std::optional<cublasLtMatmulAlgo_t> CublasltProduct::algorithm(int id) const {
  cublasLtMatmulAlgo_t result{};
  const cublasStatus_t status =
      library_.MatmulAlgoInit(handle_, compute_type(problem_), scalar_type(problem_), a_.type,
                              b_.type, out_.type, out_.type, id, &result);
  return status == CUBLAS_STATUS_SUCCESS ? std::optional(result) : std::nullopt;
}

std::optional<std::size_t> CublasltProduct::fit(const cublasLtMatmulAlgo_t& algorithm) const {
  // Its own check does not cover the pointers.
  for (const auto& [capability, matrix] : {std::pair(CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES, &a_),
                                           {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES, &b_},
                                           {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES, &out_},
                                           {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES, &out_}}) {
    std::uint32_t needed = 0;
    std::size_t written = 0;
    const cublasStatus_t status = library_.MatmulAlgoCapGetAttribute(
        &algorithm, capability, &needed, sizeof(needed), &written);
    if (status != CUBLAS_STATUS_SUCCESS || needed > matrix->alignment) return std::nullopt;
  }
  const RelaxedCapture relaxed;
  cublasLtMatmulHeuristicResult_t result{};
  const cublasStatus_t status =
      library_.MatmulAlgoCheck(handle_, operation_.get(), a_.layout.get(), b_.layout.get(),
                               out_.layout.get(), out_.layout.get(), &algorithm, &result);
  if (status != CUBLAS_STATUS_SUCCESS || result.workspaceSize > max_workspace())
    return std::nullopt;
  return result.workspaceSize;
}

void CublasltProduct::run(const cublasLtMatmulAlgo_t& algorithm, std::byte* workspace,
                          std::size_t workspace_size) const {
  const Scalar alpha{problem_.alpha};
  const Scalar beta{problem_.beta};
  const cudaDataType_t type = scalar_type(problem_);
  for (std::int64_t batch = 0; batch < problem_.batches.count; batch += inner_batches(problem_)) {
    const auto offsets = problem_.batches.offsets(batch);
    std::byte* out = problem_.out.shifted(offsets[MatmulProblem::kOut]).data;
    library_.check(
        library_.Matmul(handle_, operation_.get(), alpha.as(type),
                        problem_.a.shifted(offsets[MatmulProblem::kA]).data, a_.layout.get(),
                        problem_.b.shifted(offsets[MatmulProblem::kB]).data, b_.layout.get(),
                        beta.as(type), out, out_.layout.get(), out, out_.layout.get(), &algorithm,
                        workspace, workspace_size, stream_of(device_)),
        "the product");
  }
  // By now cuBLASLt has registered the exit handlers that a product depends on.
  once([] { return drain_calls_at_exit(); });
}

}  // namespace kops::cuda
