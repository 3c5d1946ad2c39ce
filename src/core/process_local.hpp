#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace kops {

/// This process's one T, made on first use.
///
/// A forked child gets a fresh one, since the parent's may hold a lock or list threads that the
/// child lacks. None is ever destroyed, so calls that run during exit stay safe. Racing first users
/// may each construct a T, of which one is kept: the constructor should be cheap.
template <class T>
T& process_local() {
  static std::atomic<T*> instance{nullptr};
  [[maybe_unused]] static const int forget_in_child =
      pthread_atfork(nullptr, nullptr, [] { instance.store(nullptr); });

  T* current = instance.load(std::memory_order_acquire);
  if (current != nullptr) return *current;
  auto fresh = std::make_unique<T>();
  return instance.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

}  // namespace kops
