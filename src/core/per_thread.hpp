#pragma once

#include <pthread.h>

namespace kops {

/// This thread's one T, made on first use and destroyed when the thread ends.
///
/// A plain thread_local would be destroyed at the start of exit(), before the host program's own
/// destructors make their last calls. A pthread key leaves the exiting thread's T alone.
template <class T>
T& per_thread() {
  static thread_local T* instance = nullptr;
  if (instance == nullptr) {
    static const pthread_key_t key = [] {
      pthread_key_t created{};
      pthread_key_create(&created, [](void* owned) {
        delete static_cast<T*>(owned);
        instance = nullptr;
      });
      return created;
    }();
    instance = new T();
    pthread_setspecific(key, instance);
  }
  return *instance;
}

}  // namespace kops
