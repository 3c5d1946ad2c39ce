// How many threads a call may use.
#pragma once

#include <cstdint>

namespace kops::cpu {

/// The count that was set; else KOPS_NUM_THREADS, which throws if it is bad; else the processors
/// that this process may use.
int thread_count();

/// For the whole process and the children that it forks. Zero restores the default.
void set_thread_count(std::int64_t count);

}  // namespace kops::cpu
