#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kops::cpu {

/// The processors, rounded up, that the tightest quota of this process's cgroups and their
/// ancestors pays for, in either version. Reads /proc and /sys under the directory `root`.
std::optional<std::int64_t> processors_in_cgroups(const std::string& root = "");

}  // namespace kops::cpu
