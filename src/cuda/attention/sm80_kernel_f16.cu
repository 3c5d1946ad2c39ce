#include "cuda/attention/sm80_kernel.cuh"

namespace kops::cuda::sm80 {

template void launch_typed<__half>(std::size_t, const Arguments&, std::int64_t, const Device&);

}  // namespace kops::cuda::sm80
