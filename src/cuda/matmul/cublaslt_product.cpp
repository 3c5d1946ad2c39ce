#include "cuda/matmul/cublaslt_product.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/once.hpp"
#include "cuda/admission.hpp"
#include "cuda/matmul/cublaslt_storage.hpp"
#include "cuda/runtime.hpp"

namespace kops::cuda {
namespace {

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
      "this call once before the capture, on this thread, and then ask for no report; or capture a "
      "non-blocking stream");
}

}  // namespace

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
  once([] { return drain_calls_at_exit(); });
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
  // cuBLASLt adds exit handlers as it goes: some for its heuristics, and more for a product.
  once([] { return drain_calls_at_exit(); });
}

}  // namespace kops::cuda
