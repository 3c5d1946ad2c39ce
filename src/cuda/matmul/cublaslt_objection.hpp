#pragma once

#include "core/matmul_problem.hpp"

namespace kops::cuda {

/// Why cuBLASLt cannot, or should not be trusted to, compute the whole problem; or null.
const char* cublaslt_objection(const MatmulProblem& original);

}  // namespace kops::cuda
