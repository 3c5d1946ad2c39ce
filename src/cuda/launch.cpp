// Launches go straight to the driver: the runtime would look the kernel up anew each time.
#include "cuda/launch.hpp"

#include <cudaTypedefs.h>

#include <array>

#include "cuda/recent.hpp"

namespace kops::cuda {
namespace {

CUfunction function_of(const void* kernel) {
  const std::array key{reinterpret_cast<std::uint64_t>(kernel), current_context_id()};
  return recent(key, [kernel] {
    CUfunction function = nullptr;
    check(cudaGetFuncBySymbol(&function, kernel), "loading a kernel");
    return function;
  });
}

}  // namespace

void launch_untyped(const void* kernel, const Grid& grid, const Device& device,
                    const void* const* arguments) {
  static const auto launch = driver_function<PFN_cuLaunchKernelEx_v11060>("cuLaunchKernelEx");

  std::array<CUlaunchAttribute, 2> attributes;
  unsigned count = 0;
  if (grid.cluster > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  }
  if (grid.early_start && device.is_hopper()) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(grid.blocks),
                              .gridDimY = static_cast<unsigned>(grid.block_rows),
                              .gridDimZ = 1,
                              .blockDimX = grid.threads.x,
                              .blockDimY = grid.threads.y,
                              .blockDimZ = grid.threads.z,
                              .sharedMemBytes = static_cast<unsigned>(grid.shared_bytes),
                              .hStream = stream_of(device),
                              .attrs = attributes.data(),
                              .numAttrs = count};
  const CUresult result =
      launch(&config, function_of(kernel), const_cast<void**>(arguments), nullptr);
  // The runtime numbers its errors as the driver does.
  check(static_cast<cudaError_t>(result), "launching a kernel");
}

}  // namespace kops::cuda
