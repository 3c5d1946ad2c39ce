#pragma once

#include <pthread.h>

#include <atomic>

#include "core/once.hpp"

namespace kops {

template <class T>
struct ProcessSlot {
  static inline std::atomic<T*> instance{nullptr};
  /// Registered when the library loads: on first use, a fork may already be under way.
  static inline const int forget_in_child =
      pthread_atfork(nullptr, nullptr, [] { instance.store(nullptr); });
};

/// This process's one T, made on first use.
///
/// A forked child gets a fresh one, since the parent's may hold a lock or list threads that the
/// child lacks. None is ever destroyed, so calls that run during exit stay safe. Racing first users
/// may each construct a T, of which one is kept: the constructor should be cheap.
template <class T>
T& process_local() {
  static_cast<void>(&ProcessSlot<T>::forget_in_child);  // it exists only if it is mentioned
  return fill_once(ProcessSlot<T>::instance, [] { return T(); });
}

}  // namespace kops
