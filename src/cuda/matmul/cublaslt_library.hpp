// cuBLASLt, opened on first need: linking it would cost every process 150 MB at load.
#pragma once

#include <cublasLt.h>

#include "core/gap.hpp"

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

  /// The copy that KOPS_CUBLASLT names; else one that is loaded, then pip's, then the toolkit's.
  /// Null when none is usable.
  static const Cublaslt* get();

  /// Meaningful when get() is null.
  static const Gap& why_absent();

  /// One for each GPU, shared by all threads. That GPU must be current.
  [[nodiscard]] cublasLtHandle_t handle(int device) const;

  void check(cublasStatus_t status, const char* action) const;
};

}  // namespace kops::cuda
