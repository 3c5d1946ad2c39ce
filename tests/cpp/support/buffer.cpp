#include "support/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "support/gpu.hpp"

namespace kops_test {

std::shared_ptr<std::byte> allocate(Device device, std::int64_t size) {
  if (device == Device::cuda) return {gpu::allocate(size), gpu::release};

  constexpr std::int64_t kLargestOnHeap = std::int64_t{1} << 30;
  if (size <= kLargestOnHeap) {
    constexpr std::align_val_t kAlignment{256};
    return {static_cast<std::byte*>(operator new(size, kAlignment)),
            [](std::byte* memory) { operator delete(memory, kAlignment); }};
  }
  void* reserved = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(reserved), [size](std::byte* memory) { munmap(memory, size); }};
}

Buffer::Buffer(Device device, std::vector<Span> spans, std::byte filler)
    : device_(device), spans_(std::move(spans)) {
  const std::int64_t size = spans_.back().begin + spans_.back().size;
  before_ = allocate(Device::cpu, size);
  live_ = allocate(device, size);
  after_ = allocate(Device::cpu, size);
  for (const Span& span : spans_) {
    std::fill_n(before() + span.begin, span.size, filler);
  }
}

void Buffer::upload() const {
  copy(live(), before());
}

void Buffer::download() const {
  copy(after(), live());
}

std::optional<std::int64_t> Buffer::first_change() const {
  for (const Span& span : spans_) {
    const std::byte* first = before() + span.begin;
    if (std::memcmp(first, after() + span.begin, span.size) != 0) {
      return std::mismatch(first, first + span.size, after() + span.begin).first - before();
    }
  }
  return std::nullopt;
}

void Buffer::copy(std::byte* to, const std::byte* from) const {
  for (const Span& span : spans_) {
    if (device_ == Device::cuda) {
      gpu::copy(to + span.begin, from + span.begin, span.size);
    } else {
      std::memcpy(to + span.begin, from + span.begin, span.size);
    }
  }
}

}  // namespace kops_test
