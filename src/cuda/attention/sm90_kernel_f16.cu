#include "cuda/attention/sm90_kernel.cuh"

namespace kops::cuda::sm90 {

template void launch_attention<__half>(std::size_t, const Arguments&, Grid, const Device&);

}  // namespace kops::cuda::sm90
