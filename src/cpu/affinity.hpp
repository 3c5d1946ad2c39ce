// The process's affinity mask. Linux keeps one for each thread; like taskset, this takes the main
// thread's, so that a caller which is pinned to one processor does not confine the whole pool.
#pragma once

#include <pthread.h>

#include <cstdint>

namespace kops::cpu {

std::int64_t processors_in_affinity_mask();

/// Replaces the mask that the thread has inherited, if the system allows it.
void give_affinity_mask(pthread_t thread);

}  // namespace kops::cpu
