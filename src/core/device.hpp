// What operations and the tuner need from a back end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/dtype.hpp"
#include "core/kernel.hpp"

namespace kops {

/// Which kernels a device runs. Each family of GPUs also runs those of the families before it.
enum class Family : std::uint8_t { cpu, plain_gpu, ampere, hopper };

struct DeviceInfo {
  /// Names the hardware in cache keys: devices with equal names share their tuning.
  std::string model;
  Family family = Family::cpu;
  /// A GPU's ordinal.
  int index = 0;
  /// 90 for 9.0; 0 on the CPU. Kernels go by `family`, which also depends on the build.
  int compute_capability = 0;
  /// Multiprocessors, or CPU threads.
  int processors = 1;
  /// The most shared memory that a GPU's block may have.
  int shared_bytes = 0;
  std::int64_t l2_bytes = 0;
};

/// How far an array lies from a reference.
struct Difference {
  /// The largest absolute difference; infinite where only one side is NaN.
  double error = 0;
  /// The largest finite magnitude in the reference.
  double magnitude = 0;
};

using Constants = std::shared_ptr<const std::int32_t>;

/// A device as one call sees it. Work on it is ordered by the call's stream.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  [[nodiscard]] bool is_cpu() const { return info().family == Family::cpu; }
  [[nodiscard]] bool is_hopper() const { return info().family == Family::hopper; }
  [[nodiscard]] virtual const KernelTables& kernels() const = 0;
  [[nodiscard]] virtual void* stream() const { return nullptr; }
  /// Whether work is being recorded into a graph, when nothing may synchronise.
  [[nodiscard]] virtual bool capturing() const { return false; }

  /// Aligned to kWorkspaceAlignment. Throws NO_MEMORY.
  [[nodiscard]] virtual std::byte* allocate(std::size_t size) const = 0;
  virtual void release(std::byte* memory) const noexcept = 0;
  virtual void copy(std::byte* to, const std::byte* from, std::size_t size) const = 0;
  virtual void zero(std::byte* memory, std::size_t size) const = 0;

  /// Host words that never change, where this device's kernels can read them. Any stream may use
  /// the result at once, and dropping it waits for those that do.
  [[nodiscard]] virtual Constants share(std::span<const std::int32_t> words) const {
    return {Constants(), words.data()};
  }
  /// Keeps them alive for as long as the graph that is being captured, if there is one.
  virtual void retain(const Constants& /*constants*/) const {}

  // These three wait for the stream.
  virtual void download(std::byte* host, const std::byte* from, std::size_t size) const = 0;
  /// The seconds that `work` takes; on a GPU, from a cold L2.
  [[nodiscard]] virtual double time(const std::function<void()>& work) const = 0;
  /// Compares `count` contiguous float or int32 elements, at any alignment.
  [[nodiscard]] virtual Difference compare(DType dtype, const std::byte* values,
                                           const std::byte* reference,
                                           std::int64_t count) const = 0;
};

struct ReleaseOnDevice {
  const Device* device = nullptr;
  void operator()(std::byte* memory) const noexcept { device->release(memory); }
};

using Buffer = std::unique_ptr<std::byte, ReleaseOnDevice>;

inline Buffer make_buffer(const Device& device, std::size_t size) {
  return {size == 0 ? nullptr : device.allocate(size), ReleaseOnDevice{&device}};
}

}  // namespace kops
