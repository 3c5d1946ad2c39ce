#include "cuda/survey.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "core/text.hpp"
#include "cuda/matmul/cublaslt_library.hpp"
#include "cuda/runtime.hpp"

namespace kops::cuda {
namespace {

constexpr int kMajor = CUDART_VERSION / 1000;

std::string cuda_version(int number) {
  return concat(number / 1000, ".", number % 1000 / 10);
}

Gap explain(cudaError_t error, int driver) {
  if (driver == 0 || error == cudaErrorStubLibrary) {
    return {"no NVIDIA driver was found (libcuda.so.1)",
            "use a machine with a GPU and its driver; start a container with docker's --gpus all "
            "or apptainer's --nv, and keep the toolkit's stubs out of LD_LIBRARY_PATH"};
  }
  if (error == cudaErrorInsufficientDriver) {
    return {concat("the driver serves CUDA ", cuda_version(driver),
                   ", and this libkops was built with ", cuda_version(CUDART_VERSION)),
            concat("install a driver for CUDA ", kMajor, ", or build kops with an older toolkit")};
  }
  if (error != cudaErrorNoDevice) {
    return {concat("CUDA did not start: ", cudaGetErrorString(error)),
            "see whether nvidia-smi works; after an upgrade of the driver, restart the machine"};
  }
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    return {concat("no GPU is visible, and CUDA_VISIBLE_DEVICES is \"", visible, "\""),
            "set it to a GPU that nvidia-smi -L lists, or ask the job scheduler for one"};
  }
  return {"the driver sees no GPU",
          "see whether nvidia-smi -L lists one; on a cluster, ask the job scheduler for one"};
}

cudaError_t list_gpus(std::vector<Survey::Gpu>& gpus) {
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) return error;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    const cudaError_t error = cudaGetDeviceProperties(&properties, index);
    if (error != cudaSuccess) return error;
    gpus.push_back({concat(properties.name, " sm_", 10 * properties.major + properties.minor),
                    static_cast<std::int64_t>(properties.totalGlobalMem)});
  }
  return count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

void find_cublaslt(Survey& found) {
  const Cublaslt* library = Cublaslt::get();
  if (library == nullptr) {
    found.why_no_cublaslt = Cublaslt::why_absent();
    return;
  }
  const std::size_t number = library->GetVersion();
  found.cublaslt_version = concat(number / 10000, ".", number / 100 % 100, ".", number % 100);
  Dl_info place{};
  if (dladdr(reinterpret_cast<void*>(library->GetVersion), &place) != 0) {
    found.cublaslt_path = place.dli_fname;
  }
}

}  // namespace

Survey survey() {
  Survey found;
  found.toolkit_version = cuda_version(CUDART_VERSION);

  int driver = 0;
  cudaDriverGetVersion(&driver);  // stays 0 without one
  if (driver != 0) found.driver_version = cuda_version(driver);

  if (const cudaError_t error = list_gpus(found.gpus); error != cudaSuccess) {
    found.gpus.clear();
    found.why_no_gpu = explain(error, driver);
  }
  find_cublaslt(found);
  cudaGetLastError();  // so that a later call does not inherit one
  return found;
}

}  // namespace kops::cuda
