#pragma once

#include <pthread.h>

#include <memory>
#include <new>

#include "core/error.hpp"
#include "core/once.hpp"

namespace kops {

/// Has `destroy` called on what a thread has attached, when that thread ends.
class ThreadKey {
 public:
  explicit ThreadKey(void (*destroy)(void*)) {
    if (pthread_key_create(&key_, destroy) == 0) return;
    fail(KOPS_ERR_NO_MEMORY, "the process has run out of pthread keys");
  }
  ThreadKey(const ThreadKey&) = delete;
  ThreadKey& operator=(const ThreadKey&) = delete;
  ~ThreadKey() { pthread_key_delete(key_); }

  void attach(void* object) const {
    if (pthread_setspecific(key_, object) != 0) throw std::bad_alloc();
  }

 private:
  pthread_key_t key_{};
};

/// This thread's one T, made on first use and destroyed when the thread ends.
///
/// A plain thread_local would be destroyed at the start of exit(), before the host program's own
/// destructors make their last calls. A pthread key leaves the exiting thread's T alone.
template <class T>
T& per_thread() {
  static thread_local T* instance = nullptr;
  if (instance == nullptr) [[unlikely]] {
    const ThreadKey& key = once([] {
      return ThreadKey([](void* owned) {
        delete static_cast<T*>(owned);
        instance = nullptr;
      });
    });
    auto fresh = std::make_unique<T>();
    key.attach(fresh.get());
    instance = fresh.release();
  }
  return *instance;
}

}  // namespace kops
