#pragma once

#include <atomic>
#include <memory>
#include <type_traits>

namespace kops {

/// What `slot` points to, after filling it with the result of `make()` if it was empty. Racing
/// threads may each make one, of which the first is kept and never destroyed.
template <class T, class Make>
T& fill_once(std::atomic<T*>& slot, const Make& make) {
  T* current = slot.load(std::memory_order_acquire);
  if (current != nullptr) return *current;
  std::unique_ptr<T> fresh(new T(make()));
  return slot.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

/// The result of this lambda's first run, which a forked child inherits.
///
/// A static local would hold a lock while it is made, and a child that another thread forked at
/// that moment would wait for it for ever.
template <class Make>
const std::invoke_result_t<Make>& once(const Make& make) {
  static std::atomic<std::invoke_result_t<Make>*> slot{nullptr};
  return fill_once(slot, make);
}

}  // namespace kops
