#include "cuda/attention/gather_kernel.cuh"

namespace kops::cuda::gather {

template void launch_pass<__nv_bfloat16, Engine::wgmma>(std::size_t, const Arguments&, Grid,
                                                        const Device&);

}  // namespace kops::cuda::gather
