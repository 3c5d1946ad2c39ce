#include "cpu/host.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"

namespace kops::cpu {
namespace {

constexpr std::int64_t kMaxThreads = 4096;

/// Empty for a file that cannot be read.
std::string first_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

/// Zero for text that is not a whole number.
std::int64_t to_integer(std::string_view text) {
  std::int64_t value = 0;
  const char* stop = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  return stop == text.data() + text.size() ? value : 0;
}

/// The value of the first line of /proc/cpuinfo with this key.
std::string cpu_property(std::string_view key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos || !line.starts_with(key)) continue;
    if (line.find_first_not_of(" \t", key.size()) == colon) return line.substr(colon + 2);
  }
  return {};
}

/// Virtual machines give many generations one name, so the numbers count too.
std::string processor_name() {
  std::vector<std::string> parts;
  for (const char* key : {"model name", "cpu family", "model", "CPU implementer", "CPU part"}) {
    if (std::string value = cpu_property(key); !value.empty()) parts.push_back(std::move(value));
  }
  return parts.empty() ? "unknown processor" : join(parts, " ");
}

std::int64_t processors_in_affinity_mask() {
  // One cpu_set_t is too small for the largest machines.
  std::vector<cpu_set_t> mask(16);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) == 0) return CPU_COUNT_S(bytes, mask.data());
  return std::thread::hardware_concurrency();
}

/// The processors that a cgroup's quota pays for, in either version's files.
std::int64_t processors_in_quota(const std::string& directory) {
  std::string limit = first_line(directory + "/cpu.max");
  if (limit.empty()) {
    limit = concat(first_line(directory + "/cpu.cfs_quota_us"), " ",
                   first_line(directory + "/cpu.cfs_period_us"));
  }
  const std::size_t space = limit.find(' ');
  const std::int64_t quota = to_integer(limit.substr(0, space));
  const std::int64_t period = to_integer(limit.substr(space + 1));
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kMaxThreads;
}

/// The tightest quota of this process's cgroups and their ancestors.
std::int64_t processors_in_cgroups() {
  std::int64_t processors = kMaxThreads;
  std::ifstream file("/proc/self/cgroup");
  // Lines read "id:controllers:path", with no controllers in version 2.
  for (std::string line; std::getline(file, line);) {
    const std::size_t begin = line.find(':') + 1;
    const std::size_t end = line.find(":/", begin);
    if (end == std::string::npos) continue;
    const std::string controllers = line.substr(begin, end - begin);
    const bool has_cpu = concat(",", controllers, ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !has_cpu) continue;

    const std::string root = has_cpu ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
    for (std::string path = line.substr(end + 1);; path.resize(path.rfind('/'))) {
      processors = std::min(processors, processors_in_quota(root + path));
      if (path.empty()) break;
    }
  }
  return processors;
}

std::int64_t thread_count() {
  const std::string_view setting = environment("KOPS_NUM_THREADS");
  if (setting.empty()) {
    return std::clamp<std::int64_t>(processors_in_affinity_mask(), 1, processors_in_cgroups());
  }
  const std::int64_t count = to_integer(setting);
  if (count < 1 || count > kMaxThreads) {
    invalid("KOPS_NUM_THREADS: expected a whole number from 1 to ", kMaxThreads, ", got \"",
            setting, "\"");
  }
  return count;
}

}  // namespace

Host::Host() : isa(select_instruction_set(environment("KOPS_CPU_ISA"))) {
  info.processors = static_cast<int>(thread_count());
  info.model = concat(processor_name(), ", ", isa.name, ", ", info.processors,
                      info.processors == 1 ? " thread" : " threads");
#ifdef _SC_LEVEL2_CACHE_SIZE
  info.l2_bytes = std::max<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#endif
}

}  // namespace kops::cpu
