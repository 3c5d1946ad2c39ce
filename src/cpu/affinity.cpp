#include "cpu/affinity.hpp"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <thread>

namespace kops::cpu {
namespace {

/// One cpu_set_t is too small for the largest machines.
using Mask = std::array<cpu_set_t, 16>;

bool read_mask(Mask& mask) {
  return sched_getaffinity(getpid(), sizeof(mask), mask.data()) == 0;
}

}  // namespace

std::int64_t processors_in_affinity_mask() {
  if (Mask mask{}; read_mask(mask)) return CPU_COUNT_S(sizeof(mask), mask.data());
  return std::thread::hardware_concurrency();
}

void give_affinity_mask(pthread_t thread) {
  if (Mask mask{}; read_mask(mask)) pthread_setaffinity_np(thread, sizeof(mask), mask.data());
}

}  // namespace kops::cpu
