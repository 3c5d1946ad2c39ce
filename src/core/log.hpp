// Diagnostics on stderr, only when KOPS_LOG is set.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <string_view>

#include "core/environment.hpp"
#include "core/text.hpp"

namespace kops {

/// Allocates nothing, since it is also asked when memory has run out.
inline bool logging() {
  enum class Setting : std::uint8_t { unread, off, on };
  static std::atomic<Setting> setting{Setting::unread};
  if (setting == Setting::unread) {
    const std::string_view value = environment("KOPS_LOG");
    setting = value.empty() || value == "0" ? Setting::off : Setting::on;
  }
  return setting == Setting::on;
}

template <class... Parts>
void log_line(const Parts&... parts) {
  if (logging()) std::fputs(concat("kops: ", parts..., "\n").c_str(), stderr);
}

}  // namespace kops
