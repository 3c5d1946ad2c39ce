#include "cuda/device.hpp"

#include <cudaTypedefs.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"
#include "cuda/built_code.hpp"
#include "cuda/constants.hpp"
#include "cuda/kernels.hpp"
#include "cuda/measuring.hpp"
#include "cuda/memory.hpp"
#include "cuda/runtime.hpp"
#include "cuda/shared_memory.hpp"

namespace kops::cuda {
namespace {

/// A GPU that can run none of this build's code keeps the family `cpu`.
DeviceInfo query_gpu(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "querying the GPU");
  const int capability = 10 * properties.major + properties.minor;
  DeviceInfo gpu{
      .model = concat(properties.name, " sm_", capability, " x", properties.multiProcessorCount),
      .index = index,
      .compute_capability = capability,
      .processors = properties.multiProcessorCount,
      .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
      .l2_bytes = properties.l2CacheSize};

  const auto family = kBuiltCode.family_of(capability, environment("CUDA_FORCE_PTX_JIT") == "1");
  if (!family) return gpu;
  gpu.family = *family;
  // On older code a GPU acts as the least of that family, and keeps its tuning apart.
  if (gpu.family != natural_family(capability)) {
    gpu.model += gpu.family == Family::ampere ? " as ampere" : " as plain";
    gpu.shared_bytes = std::min(gpu.shared_bytes, kCommonSharedBytes);
  }
  return gpu;
}

/// Starts the driver, but no context. Never destroyed, so that calls during exit stay safe.
const std::vector<DeviceInfo>& all_gpus() {
  static const auto* gpus = [] {
    int count = 0;
    check(cudaGetDeviceCount(&count), "starting CUDA");
    auto all = std::make_unique<std::vector<DeviceInfo>>();
    for (int index = 0; index < count; ++index) {
      all->push_back(query_gpu(index));
    }
    return all.release();
  }();
  return *gpus;
}

const DeviceInfo& find_gpu(int index) {
  const std::vector<DeviceInfo>& gpus = all_gpus();
  if (index == kCurrentDevice) check(cudaGetDevice(&index), "finding the current GPU");
  if (index >= std::ssize(gpus)) {
    invalid("device_id: expected 0 to ", gpus.size() - 1, ", the visible GPUs, got ", index);
  }
  const DeviceInfo& gpu = gpus[index];
  if (gpu.family == Family::cpu) {
    unsupported("expected a GPU of compute capability ", kBuiltCode.served(),
                ", for which this libkops was built, got ", gpu.model);
  }
  return gpu;
}

/// Keeps the caller's context if it is on the right GPU. Otherwise enters that GPU's primary
/// context, and restores the caller's afterwards, through the driver: cudaSetDevice() would start a
/// context on GPU 0 for a thread that had none.
class ContextScope {
 public:
  explicit ContextScope(int index) {
    static const auto get_device = driver_function<PFN_cuCtxGetDevice_v2000>("cuCtxGetDevice");
    CUdevice current = 0;
    if (get_device(&current) == CUDA_SUCCESS && current == index) return;

    static const auto get = driver_function<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent");
    static const auto set = driver_function<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent");
    get(&previous_);
    check(cudaSetDevice(index), "selecting the GPU");
    restore_ = set;
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (restore_ != nullptr) restore_(previous_);
  }

 private:
  CUcontext previous_ = nullptr;
  PFN_cuCtxSetCurrent_v4000 restore_ = nullptr;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, void* stream, const char* operation)
      : info_(find_gpu(index)), context_(info_.index), stream_(static_cast<cudaStream_t>(stream)) {
    nvtxRangePushA(operation);
  }
  ~CudaDevice() override {
    stopwatch_.reset();  // it releases its memory through this object
    nvtxRangePop();
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] const KernelTables& kernels() const override { return kernel_tables(info_.family); }
  [[nodiscard]] void* stream() const override { return stream_; }

  [[nodiscard]] bool capturing() const override {
    if (!capturing_) {
      cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
      const cudaError_t result = cudaStreamIsCapturing(stream_, &status);
      // The legacy stream answers so while a stream that it would wait for is being captured.
      const bool implicit = result == cudaErrorStreamCaptureImplicit;
      if (!implicit) check(result, "querying exec.stream");
      capturing_ = implicit || status != cudaStreamCaptureStatusNone;
    }
    return *capturing_;
  }

  [[nodiscard]] std::byte* allocate(std::size_t size) const override {
    return capturing() ? allocate_for_graph(info_.index, stream_, size)
                       : allocate_from_pool(info_.index, stream_, size);
  }

  void release(std::byte* memory) const noexcept override {
    if (!capturing_.value_or(false)) release_to_pool(stream_, memory);
  }

  void copy(std::byte* to, const std::byte* from, std::size_t size) const override {
    check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream_), "copying on the GPU");
  }

  void zero(std::byte* memory, std::size_t size) const override {
    check(cudaMemsetAsync(memory, 0, size, stream_), "clearing GPU memory");
  }

  [[nodiscard]] Constants share(std::span<const std::int32_t> words) const override {
    return upload_constants(*this, words);
  }

  void retain(const Constants& constants) const override {
    if (capturing()) retain_for_graph(stream_, constants);
  }

  void download(std::byte* host, const std::byte* from, std::size_t size) const override {
    const RelaxedCapture relaxed;
    copy(host, from, size);
    check(cudaStreamSynchronize(stream_), "reading from the GPU");
  }

  [[nodiscard]] double time(const std::function<void()>& work) const override {
    if (!stopwatch_) stopwatch_ = std::make_unique<Stopwatch>(*this);
    return stopwatch_->time(work);
  }

  [[nodiscard]] Difference compare(DType dtype, const std::byte* values, const std::byte* reference,
                                   std::int64_t count) const override {
    return compare_on_gpu(dtype, values, reference, count, *this);
  }

 private:
  const DeviceInfo& info_;
  ContextScope context_;
  cudaStream_t stream_;
  mutable std::optional<bool> capturing_;
  mutable std::unique_ptr<Stopwatch> stopwatch_;
};

}  // namespace

std::unique_ptr<Device> open_device(int index, void* stream, const char* operation) {
  return std::make_unique<CudaDevice>(index, stream, operation);
}

}  // namespace kops::cuda
