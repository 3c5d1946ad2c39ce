#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace kops_test {

enum class Device : std::uint8_t { cpu, cuda };

/// Aligned to 256 bytes. Large host blocks are only address space until they are touched.
std::shared_ptr<std::byte> allocate(Device device, std::int64_t size);

/// Memory that the library sees, with two host images: before a call and after it.
class Buffer {
 public:
  struct Span {
    std::int64_t begin = 0;
    std::int64_t size = 0;
  };

  /// Only `spans`, which ascend, are ever filled, copied or compared.
  Buffer(Device device, std::vector<Span> spans, std::byte filler);

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] std::byte* before() const { return before_.get(); }
  [[nodiscard]] std::byte* live() const { return live_.get(); }
  [[nodiscard]] std::byte* after() const { return after_.get(); }

  void upload() const;
  void download() const;
  /// The first byte at which the images differ.
  [[nodiscard]] std::optional<std::int64_t> first_change() const;

 private:
  void copy(std::byte* to, const std::byte* from) const;

  Device device_;
  std::vector<Span> spans_;
  std::shared_ptr<std::byte> before_, live_, after_;
};

}  // namespace kops_test
