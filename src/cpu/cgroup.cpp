#include "cpu/cgroup.hpp"

#include <algorithm>
#include <fstream>
#include <locale>
#include <vector>

namespace kops::cpu {
namespace {

/// Microseconds of processor time in each period. "max", -1 and a missing file set no limit.
struct Quota {
  std::int64_t time = 0, period = 0;
};

/// The program's own locale may take a space for a separator of thousands.
std::ifstream open_numbers(const std::string& path) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  return file;
}

Quota read_quota(const std::string& directory) {
  Quota quota;
  if (std::ifstream version2 = open_numbers(directory + "/cpu.max"); version2) {
    version2 >> quota.time >> quota.period;
  } else {
    open_numbers(directory + "/cpu.cfs_quota_us") >> quota.time;
    open_numbers(directory + "/cpu.cfs_period_us") >> quota.period;
  }
  return quota;
}

/// Where a hierarchy with these controllers may be mounted, if it can hold a processor quota.
std::vector<std::string> mounts_of(const std::string& controllers) {
  if (controllers.empty()) return {"/sys/fs/cgroup"};
  if (("," + controllers + ",").find(",cpu,") == std::string::npos) return {};
  return {"/sys/fs/cgroup/cpu", "/sys/fs/cgroup/" + controllers};
}

/// The directories of this process's cgroups and their ancestors. A container may see its own
/// cgroup at the top of the mount, and then the others do not exist.
std::vector<std::string> cgroup_directories(const std::string& root) {
  std::vector<std::string> directories;
  std::ifstream file(root + "/proc/self/cgroup");
  file.exceptions(std::ios::badbit);  // or a failed allocation would hide the quota
  // Lines read "id:controllers:path", with no controllers in version 2.
  for (std::string line; std::getline(file, line);) {
    const std::size_t begin = line.find(':') + 1;
    const std::size_t end = line.find(":/", begin);
    if (end == std::string::npos) continue;
    for (const std::string& mount : mounts_of(line.substr(begin, end - begin))) {
      for (std::string path = line.substr(end + 1);; path.resize(path.rfind('/'))) {
        directories.emplace_back(root).append(mount).append(path);
        if (path.empty()) break;
      }
    }
  }
  return directories;
}

}  // namespace

std::optional<std::int64_t> processors_in_cgroups(const std::string& root) {
  std::optional<std::int64_t> tightest;
  for (const std::string& directory : cgroup_directories(root)) {
    const Quota quota = read_quota(directory);
    if (quota.time <= 0 || quota.period <= 0) continue;
    const std::int64_t processors = (quota.time - 1) / quota.period + 1;
    tightest = std::min(processors, tightest.value_or(processors));
  }
  return tightest;
}

}  // namespace kops::cpu
