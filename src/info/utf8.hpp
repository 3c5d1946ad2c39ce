#pragma once

#include <string>
#include <string_view>

namespace kops::info {

/// Paths and variables can hold any bytes. Those that are not UTF-8 become U+FFFD.
std::string valid_utf8(std::string_view text);

}  // namespace kops::info
