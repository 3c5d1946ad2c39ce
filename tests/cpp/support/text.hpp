#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

namespace kops_test {

using Shape = std::vector<std::int64_t>;

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  stream.precision(8);
  (stream << ... << parts);
  return stream.str();
}

/// "[2,3]", cut short when it is long.
inline std::string listed(const Shape& values) {
  constexpr std::size_t kMostShown = 10;
  std::string list;
  for (std::size_t i = 0; i < values.size() && i < kMostShown; ++i) {
    list += (i == 0 ? "" : ",") + std::to_string(values[i]);
  }
  if (values.size() > kMostShown) list += ",... of " + std::to_string(values.size());
  return "[" + list + "]";
}

}  // namespace kops_test
