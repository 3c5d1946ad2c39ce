#include "cpu/host.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "core/environment.hpp"
#include "core/once.hpp"
#include "core/text.hpp"

namespace kops::cpu {
namespace {

/// The value of the first line of /proc/cpuinfo with this key.
std::string cpu_property(std::string_view key) {
  std::ifstream file("/proc/cpuinfo");
  file.exceptions(std::ios::badbit);  // or a failed allocation would rename the processor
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

/// A forked child keeps its parent's, because the plans that it inherits are sized for that set.
const InstructionSet& instruction_set() {
  return *once([] { return &select_instruction_set(environment("KOPS_CPU_ISA")); });
}

}  // namespace

Host::Host() : isa(instruction_set()) {
  info.model = concat(processor_name(), ", ", isa.name);
#ifdef _SC_LEVEL2_CACHE_SIZE
  info.l2_bytes = std::max<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#endif
}

}  // namespace kops::cpu
