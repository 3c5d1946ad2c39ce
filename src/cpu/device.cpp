#include "cpu/device.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "core/error.hpp"
#include "core/per_thread.hpp"
#include "cpu/host.hpp"
#include "cpu/kernels.hpp"
#include "cpu/thread_count.hpp"

namespace kops::cpu {
namespace {

constexpr std::int64_t kCompareChunk = 512;

/// Elements `begin` to `begin + count` of a contiguous array.
std::array<double, kCompareChunk> read_chunk(DType dtype, const std::byte* array,
                                             std::int64_t begin, std::int64_t count) {
  std::array<double, kCompareChunk> values{};
  const Strided<2> row{const_cast<std::byte*>(array), dtype, {0, 1}, true};
  simd<double>().load({values.data(), 1, count, 0}, row.shifted(begin));
  return values;
}

double distance(double value, double reference) {
  if (value == reference || (std::isnan(value) && std::isnan(reference))) return 0;
  const double difference = std::abs(value - reference);
  return std::isnan(difference) ? std::numeric_limits<double>::infinity() : difference;
}

/// The host with the present thread count, which so becomes part of plans and tuning keys. Each
/// thread keeps its last one, and a repeated call builds no string.
std::shared_ptr<const DeviceInfo> current_info() {
  const int threads = thread_count();
  auto& last = per_thread<std::shared_ptr<const DeviceInfo>>();
  if (!last || last->processors != threads) {
    DeviceInfo info = host().info;
    info.processors = threads;
    info.model += concat(", ", threads, threads == 1 ? " thread" : " threads");
    last = std::make_shared<const DeviceInfo>(std::move(info));
  }
  return last;
}

class CpuDevice final : public Device {
 public:
  [[nodiscard]] const DeviceInfo& info() const override { return *info_; }
  [[nodiscard]] const KernelTables& kernels() const override { return kernel_tables(); }

  [[nodiscard]] std::byte* allocate(std::size_t size) const override {
    void* memory = nullptr;
    if (posix_memalign(&memory, kWorkspaceAlignment, size) != 0) {
      fail(KOPS_ERR_NO_MEMORY, "could not allocate ", size, " bytes of host memory");
    }
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) const noexcept override { std::free(memory); }

  void copy(std::byte* to, const std::byte* from, std::size_t size) const override {
    std::copy_n(from, size, to);
  }

  void zero(std::byte* memory, std::size_t size) const override {
    std::fill_n(memory, size, std::byte{0});
  }

  void download(std::byte* to, const std::byte* from, std::size_t size) const override {
    copy(to, from, size);
  }

  [[nodiscard]] double time(const std::function<void()>& work) const override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  [[nodiscard]] Difference compare(DType dtype, const std::byte* values, const std::byte* reference,
                                   std::int64_t count) const override {
    Difference result;
    for (std::int64_t begin = 0; begin < count; begin += kCompareChunk) {
      const std::int64_t size = std::min(kCompareChunk, count - begin);
      const auto got = read_chunk(dtype, values, begin, size);
      const auto expected = read_chunk(dtype, reference, begin, size);
      for (std::int64_t i = 0; i < size; ++i) {
        result.error = std::max(result.error, distance(got[i], expected[i]));
        if (std::isfinite(expected[i])) {
          result.magnitude = std::max(result.magnitude, std::abs(expected[i]));
        }
      }
    }
    return result;
  }

 private:
  /// Fixed for the call, whatever another thread sets meanwhile.
  const std::shared_ptr<const DeviceInfo> info_ = current_info();
};

}  // namespace

std::unique_ptr<Device> open_device() {
  return std::make_unique<CpuDevice>();
}

}  // namespace kops::cpu
