// Builds messages and cache keys. Streams are avoided: the host's locale would change the digits.
#pragma once

#include <array>
#include <charconv>
#include <string>
#include <string_view>
#include <type_traits>

namespace kops {

template <class Part>
void append_text(std::string& text, const Part& part) {
  if constexpr (std::is_arithmetic_v<Part>) {
    std::array<char, 32> digits{};
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), part).ptr);
  } else if constexpr (std::is_convertible_v<Part, std::string_view>) {
    text += part;
  } else {
    text += to_string(part);
  }
}

/// Joins numbers, strings and whatever has a to_string().
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& part : parts) {
    text += before;
    append_text(text, part);
    before = separator;
  }
  return text;
}

}  // namespace kops
