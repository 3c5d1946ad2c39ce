// A MatmulProblem as cuBLASLt is told of it: asked for algorithms, and run with one.
#pragma once

#include <memory>

#include "core/device.hpp"
#include "core/matmul_problem.hpp"
#include "cuda/matmul/cublaslt_library.hpp"

namespace kops::cuda {

/// The descriptors of a problem that has no objection. They are private to one call.
class CublasltProduct {
 public:
  CublasltProduct(const MatmulProblem& problem, const Device& device);

  [[nodiscard]] const Cublaslt& library() const { return library_; }

  /// Up to `count` algorithms, best guess first, that sum split products in the compute type.
  [[nodiscard]] std::vector<cublasLtMatmulHeuristicResult_t> suggest(int count) const;

  /// Algorithm `id` with its default settings, if it takes these types.
  [[nodiscard]] std::optional<cublasLtMatmulAlgo_t> algorithm(int id) const;

  /// The workspace that an algorithm needs, if it fits these sizes and alignments.
  [[nodiscard]] std::optional<std::size_t> fit(const cublasLtMatmulAlgo_t& algorithm) const;

  void run(const cublasLtMatmulAlgo_t& algorithm, std::byte* workspace,
           std::size_t workspace_size) const;

 private:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  struct Matrix {
    Owned<cublasLtMatrixLayout_t> layout;
    cudaDataType_t type;
    bool transposed;
    std::uint32_t alignment;
  };

  [[nodiscard]] Matrix describe(const Strided<2>& matrix, std::int64_t rows, std::int64_t columns,
                                int operand) const;
  [[nodiscard]] Owned<cublasLtMatmulDesc_t> describe_operation() const;
  [[nodiscard]] std::size_t max_workspace() const;

  const Cublaslt& library_;
  const Device& device_;
  cublasLtHandle_t handle_;
  /// With a column-major `out`.
  MatmulProblem problem_;
  Matrix a_, b_, out_;
  Owned<cublasLtMatmulDesc_t> operation_;
};

}  // namespace kops::cuda
