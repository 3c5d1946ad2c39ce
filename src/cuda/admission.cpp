#include "cuda/admission.hpp"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/error.hpp"
#include "core/once.hpp"
#include "core/process_local.hpp"

namespace kops::cuda {
namespace {

/// A call that waits for a stuck stream must not keep the process alive.
constexpr std::chrono::seconds kPatience{5};

struct Calls {
  std::atomic<int> running{0};
  std::atomic<bool> exiting{false};
};

void drain_calls() {
  auto& calls = process_local<Calls>();
  if (calls.exiting.exchange(true)) return;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (calls.running > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace

Admission::Admission() {
  auto& calls = process_local<Calls>();
  const Calls* of_first_process = once([&] { return &calls; });
  if (of_first_process != &calls) {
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
