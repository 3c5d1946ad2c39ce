// cuBLASLt, opened on first need: linking it would cost every process 150 MB at load.
#pragma once

#include <cublasLt.h>

namespace kops::cuda {

// The functions that kops uses.
#define KOPS_CUBLASLT_FUNCTIONS(X) \
  X(Create)                        \
  X(GetCudartVersion)              \
  X(GetVersion)                    \
  X(GetStatusString)               \
  X(Matmul)                        \
  X(MatmulAlgoCapGetAttribute)     \
  X(MatmulAlgoCheck)               \
  X(MatmulAlgoConfigGetAttribute)  \
  X(MatmulAlgoConfigSetAttribute)  \
  X(MatmulAlgoGetHeuristic)        \
  X(MatmulAlgoInit)                \
  X(MatmulDescCreate)              \
  X(MatmulDescDestroy)             \
  X(MatmulDescSetAttribute)        \
  X(MatmulPreferenceCreate)        \
  X(MatmulPreferenceDestroy)       \
  X(MatmulPreferenceSetAttribute)  \
  X(MatrixLayoutCreate)            \
  X(MatrixLayoutDestroy)           \
  X(MatrixLayoutSetAttribute)

struct Cublaslt {
#define KOPS_DECLARE(name) decltype(&cublasLt##name) name = nullptr;
  KOPS_CUBLASLT_FUNCTIONS(KOPS_DECLARE)
#undef KOPS_DECLARE

  /// Null when no usable copy is found.
  static const Cublaslt* get();

  /// One for each GPU, shared by all threads. That GPU must be current.
  [[nodiscard]] cublasLtHandle_t handle(int device) const;

  void check(cublasStatus_t status, const char* action) const;
};

}  // namespace kops::cuda
