#include "support/allocations.hpp"

#include <kops/kops.h>
#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

namespace kops_test {
namespace {

std::atomic<bool> armed = false, lasting = false, aligned = false;
std::atomic<std::int64_t> still_granted = 0, live = 0;

bool must_fail() {
  if (!armed) return false;
  const std::int64_t left = still_granted--;
  return left == 0 || (left < 0 && lasting);
}

void* counted_malloc(std::size_t size) {
  void* memory = must_fail() ? nullptr : std::malloc(size == 0 ? 1 : size);
  if (memory != nullptr) live.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

void counted_free(void* memory) {
  if (memory != nullptr) live.fetch_sub(1, std::memory_order_relaxed);
  std::free(memory);
}

}  // namespace

std::int64_t live_allocations() {
  return live;
}

bool strikes_during(const Shortage& shortage, const std::function<void()>& body) {
  still_granted = shortage.granted;
  lasting = shortage.lasting;
  aligned = shortage.aligned;
  armed = true;
  try {
    body();
  } catch (...) {
    armed = false;
    throw;
  }
  armed = false;
  return still_granted < 0;
}

bool allocations_can_fail() {
  return strikes_during({}, [] { kops_add(nullptr, nullptr, nullptr, nullptr); });
}

}  // namespace kops_test

// Weak, since some sanitizers link their own into the program.

[[gnu::weak]] void* operator new(std::size_t size) {
  void* memory = kops_test::counted_malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

[[gnu::weak]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return kops_test::counted_malloc(size);
}

[[gnu::weak]] void operator delete(void* memory) noexcept {
  kops_test::counted_free(memory);
}

[[gnu::weak]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  kops_test::counted_free(memory);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
extern "C" [[gnu::weak]] int posix_memalign(void** memory, std::size_t alignment,
                                            std::size_t size) noexcept {
  *memory = kops_test::aligned && kops_test::must_fail() ? nullptr : memalign(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
