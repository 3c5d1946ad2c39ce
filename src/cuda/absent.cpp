// Stands in for the back end in a build without CUDA.
#include "core/error.hpp"
#include "cuda/device.hpp"

namespace kops::cuda {

std::unique_ptr<Device> open_device(int /*index*/, void* /*stream*/, const char* /*operation*/) {
  unsupported("the tensors are on a CUDA device, but this libkops was built without CUDA");
}

}  // namespace kops::cuda
