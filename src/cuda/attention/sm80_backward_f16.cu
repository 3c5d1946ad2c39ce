#include "cuda/attention/sm80_backward_kernel.cuh"

namespace kops::cuda::sm80_backward {

template void launch_backward<__half>(std::size_t, const Arguments&, const Device&);

}  // namespace kops::cuda::sm80_backward
