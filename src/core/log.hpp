// Diagnostics on stderr, only when KOPS_LOG is set.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "core/text.hpp"

namespace kops {

/// An environment variable's value; empty when it is not set.
inline std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline bool logging() {
  static const bool enabled = !environment("KOPS_LOG").empty() && environment("KOPS_LOG") != "0";
  return enabled;
}

template <class... Parts>
void log_line(const Parts&... parts) {
  if (logging()) std::fputs(concat("kops: ", parts..., "\n").c_str(), stderr);
}

}  // namespace kops
