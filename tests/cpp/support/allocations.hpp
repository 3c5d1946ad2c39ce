// Counts the host's allocations and makes them fail, in the library too: the binary replaces
// operator new.
#pragma once

#include <cstdint>
#include <functional>

namespace kops_test {

/// The results of operator new that have not been deleted.
std::int64_t live_allocations();

struct Shortage {
  /// How many allocations succeed before one fails, counted over all threads.
  std::int64_t granted = 0;
  /// Whether all later ones fail too.
  bool lasting = false;
  /// Whether posix_memalign() counts. It gives the CPU's workspaces, but may also serve a driver.
  bool aligned = true;
};

/// Returns whether an allocation failed during `body`.
bool strikes_during(const Shortage& shortage, const std::function<void()>& body);

/// False where a sanitizer's allocator has displaced ours.
bool allocations_can_fail();

}  // namespace kops_test
