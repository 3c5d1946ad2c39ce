#include "cuda/attention/gather_kernel.cuh"

namespace kops::cuda::gather {

template void launch_pass<__half, Engine::mma>(std::size_t, const Arguments&, Grid, const Device&);

}  // namespace kops::cuda::gather
