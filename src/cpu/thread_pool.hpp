#pragma once

#include <cstdint>
#include <functional>

namespace kops::cpu {

using TaskFunction = std::function<void(std::int64_t task, std::int64_t worker)>;

/// Runs tasks 0 to `count` - 1, roughly in order, and returns when all are done.
///
/// At most `workers` threads take part, each under its own number below `workers`. The caller is
/// one of them and never waits for a free thread, so any number of threads may call at once. The
/// first exception stops further tasks and is rethrown here.
void parallel_for(std::int64_t count, std::int64_t workers, const TaskFunction& run);

/// The same, but each worker has a range of the tasks, and helps with the others' once it is done.
/// A repeated call so tends to find each task's data in the caches of the core that takes it.
void parallel_for_in_ranges(std::int64_t count, std::int64_t workers, const TaskFunction& run);

}  // namespace kops::cpu
