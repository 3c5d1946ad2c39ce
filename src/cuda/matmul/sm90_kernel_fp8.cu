#include "cuda/matmul/sm90_kernel.cuh"

namespace kops::cuda::gemm {

template void launch_product<InputKind::fp8>(std::size_t, const Arguments&, const Device&);

}  // namespace kops::cuda::gemm
