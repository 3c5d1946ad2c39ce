// Stands in for the back end in a build without CUDA.
#include "core/error.hpp"
#include "cuda/device.hpp"
#include "cuda/survey.hpp"

namespace kops::cuda {

std::unique_ptr<Device> open_device(int /*index*/, void* /*stream*/, const char* /*operation*/) {
  unsupported("the tensors are on a CUDA device, but this libkops was built without CUDA");
}

Survey survey() {
  Survey found;
  found.why_no_gpu = {"this libkops was built without CUDA",
                      "install a CUDA build, or build with nvcc on the PATH and -DKOPS_CUDA=ON"};
  return found;
}

}  // namespace kops::cuda
