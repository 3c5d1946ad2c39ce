#include "cpu/thread_count.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <string_view>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/process_local.hpp"
#include "cpu/affinity.hpp"
#include "cpu/cgroup.hpp"

namespace kops::cpu {
namespace {

constexpr int kMaxThreads = 4096;

/// Zero while the default holds.
std::atomic<int> chosen_count{0};

int usable_processors() {
  const std::int64_t paid_for = processors_in_cgroups().value_or(kMaxThreads);
  const std::int64_t usable = std::min(processors_in_affinity_mask(), paid_for);
  return static_cast<int>(std::clamp<std::int64_t>(usable, 1, kMaxThreads));
}

int parse_count(std::string_view setting) {
  int count = 0;
  const char* end = setting.data() + setting.size();
  const char* stop = std::from_chars(setting.data(), setting.data() + setting.size(), count).ptr;
  if (stop != end || count < 1 || count > kMaxThreads) {
    invalid("KOPS_NUM_THREADS: expected a whole number from 1 to ", kMaxThreads, ", got \"",
            setting, "\"");
  }
  return count;
}

/// A forked child works it out anew, since workers often narrow their mask before they compute.
struct DefaultCount {
  DefaultCount() {
    const std::string_view setting = environment("KOPS_NUM_THREADS");
    value = setting.empty() ? usable_processors() : parse_count(setting);
  }

  int value;
};

}  // namespace

int thread_count() {
  const int chosen = chosen_count.load(std::memory_order_relaxed);
  return chosen != 0 ? chosen : process_local<DefaultCount>().value;
}

void set_thread_count(std::int64_t count) {
  if (count < 0 || count > kMaxThreads) {
    invalid("count: expected 1 to ", kMaxThreads, ", or 0 for the default, got ", count);
  }
  chosen_count.store(static_cast<int>(count), std::memory_order_relaxed);
}

}  // namespace kops::cpu
