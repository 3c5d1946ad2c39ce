// The code in this build, as CMake derives it from KOPS_CUDA_ARCHITECTURES.
#pragma once

#include "cuda/gpu_code.hpp"

namespace kops::cuda {

constexpr GpuCode kBuiltCode{
    .plain_from = KOPS_PLAIN_FROM, .ampere_from = KOPS_AMPERE_FROM, .hopper = KOPS_HOPPER != 0};

}  // namespace kops::cuda
