#pragma once

#include <cstdlib>
#include <string_view>

namespace kops {

/// An environment variable's value; empty when it is not set.
inline std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace kops
