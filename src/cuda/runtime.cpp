#include "cuda/runtime.hpp"

#include <cudaTypedefs.h>

#include "core/error.hpp"

namespace kops::cuda {
namespace {

[[noreturn]] void refuse_driver(cudaError_t result) {
  int version = 0;  // stays so without a driver
  if (result != cudaErrorStubLibrary) cudaDriverGetVersion(&version);
  fail(KOPS_ERR_DEVICE, "CUDA tensors need an NVIDIA driver for CUDA ", CUDART_VERSION / 1000,
       ", and this machine has ",
       version == 0 ? "none" : concat("one for ", version / 1000, ".", version % 1000 / 10));
}

}  // namespace

void check(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // so that a later call does not inherit it
  if (result == cudaErrorInsufficientDriver || result == cudaErrorStubLibrary)
    refuse_driver(result);
  const char* hint = result == cudaErrorInitializationError
                         ? "; a process that was forked after CUDA started cannot use it"
                         : "";
  fail(result == cudaErrorMemoryAllocation ? KOPS_ERR_NO_MEMORY : KOPS_ERR_DEVICE, action,
       " failed: ", cudaGetErrorString(result), " (", cudaGetErrorName(result), ")", hint);
}

void check_allocation(cudaError_t result, std::size_t size) {
  if (result != cudaSuccess) check(result, concat("allocating ", size, " bytes").c_str());
}

void* find_driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr), name);
#else
  check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, nullptr), name);
#endif
  if (function == nullptr) fail(KOPS_ERR_DEVICE, "the NVIDIA driver lacks ", name);
  return function;
}

std::uint64_t current_context_id() {
  static const auto get_id = driver_function<PFN_cuCtxGetId_v12000>("cuCtxGetId");
  unsigned long long id = 0;
  if (get_id(nullptr, &id) != CUDA_SUCCESS) fail(KOPS_ERR_DEVICE, "no CUDA context is current");
  return id;
}

Capture active_capture(cudaStream_t stream) {
  Capture capture;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamGetCaptureInfo(stream, &status, &capture.id, &capture.graph),
        "querying the graph capture");
  if (status != cudaStreamCaptureStatusActive) {
    fail(KOPS_ERR_DEVICE, "the stream's graph capture has already failed");
  }
  return capture;
}

void tie_to_graph(cudaGraph_t graph, void* object, cudaHostFn_t release) {
  cudaUserObject_t token = nullptr;
  cudaError_t result =
      cudaUserObjectCreate(&token, object, release, 1, cudaUserObjectNoDestructorSync);
  if (result == cudaSuccess) {
    result = cudaGraphRetainUserObject(graph, token, 1, cudaGraphUserObjectMove);
    if (result != cudaSuccess) cudaUserObjectRelease(token);
  } else {
    release(object);
  }
  check(result, "tying memory to the graph");
}

}  // namespace kops::cuda
