// What there is of CUDA on this machine. Like device.hpp, it includes no CUDA header.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/gap.hpp"

namespace kops::cuda {

struct Survey {
  struct Gpu {
    std::string name;
    std::int64_t memory_bytes = 0;
  };

  // Each is empty when the thing is absent.
  std::string toolkit_version;
  /// The newest CUDA that the driver serves.
  std::string driver_version;
  std::string cublaslt_version;
  std::string cublaslt_path;

  std::vector<Gpu> gpus;
  std::optional<Gap> why_no_gpu;
  std::optional<Gap> why_no_cublaslt;
};

/// Starts the driver and opens cuBLASLt. What is missing is a finding, and no error.
Survey survey();

}  // namespace kops::cuda
