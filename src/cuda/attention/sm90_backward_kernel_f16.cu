#include "cuda/attention/sm90_backward_kernel.cuh"

namespace kops::cuda::sm90::backward {

template void launch_backward<__half>(std::size_t, const Arguments&, Grid, const Device&);

}  // namespace kops::cuda::sm90::backward
