// The tuner's instruments on a GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "core/device.hpp"

namespace kops::cuda {

class Stopwatch {
 public:
  explicit Stopwatch(const Device& device);

  /// The seconds that `work` keeps the stream busy, starting from a cold L2.
  double time(const std::function<void()>& work) const;

 private:
  using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;
  static Event make_event();

  const Device& device_;
  std::size_t ballast_size_;
  Buffer ballast_;
  Event start_, stop_;
};

Difference compare_on_gpu(DType dtype, const std::byte* values, const std::byte* reference,
                          std::int64_t count, const Device& device);

}  // namespace kops::cuda
