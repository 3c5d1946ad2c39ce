#include "cuda/admission.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/error.hpp"
#include "core/process_local.hpp"

namespace kops::cuda {
namespace {

/// A call that waits for a stuck stream must not keep the process alive.
constexpr std::chrono::seconds kPatience{5};

struct Calls {
  std::atomic<int> running{0};
  std::atomic<bool> exiting{false};
};

/// Those of the first process that used CUDA, which is a parent's after a fork.
std::atomic<Calls*> first_calls{nullptr};

void drain_calls() {
  if (first_calls == nullptr) return;
  Calls& calls = process_local<Calls>();
  if (calls.exiting.exchange(true)) return;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (calls.running > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

/// exit() destroys its thread's variables before it runs any handler, and nothing else destroys
/// those of the main thread.
struct MainThreadExit {
  ~MainThreadExit() { drain_calls(); }  // NOLINT(bugprone-exception-escape)
};

[[gnu::constructor]] void watch_main_thread() {
  if (syscall(SYS_gettid) != getpid()) return;
  static thread_local const MainThreadExit watch;
}

}  // namespace

Admission::Admission() {
  auto& calls = process_local<Calls>();
  Calls* first = first_calls;
  if (first == nullptr && first_calls.compare_exchange_strong(first, &calls)) first = &calls;
  if (first != &calls) {
    fail(KOPS_ERR_DEVICE,
         "this process was forked after its parent had called CUDA, so it cannot use a GPU; "
         "fork earlier, or spawn a new process");
  }
  ++calls.running;
  if (calls.exiting) {
    --calls.running;
    fail(KOPS_ERR_DEVICE, "the process is exiting, and CUDA with it");
  }
}

Admission::~Admission() {
  --process_local<Calls>().running;
}

bool drain_calls_at_exit() {
  return std::atexit(drain_calls) == 0;
}

}  // namespace kops::cuda
