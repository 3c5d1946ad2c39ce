#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "core/hash.hpp"
#include "core/per_thread.hpp"

namespace kops::cuda {

/// The result of `make()`, which this thread may remember from an earlier call with an equal key.
/// Each call site has a small table of its own, where a newcomer takes the place of any rival.
template <std::size_t kWords, class Make>
std::invoke_result_t<Make> recent(const std::array<std::uint64_t, kWords>& key, const Make& make) {
  constexpr int kIndexBits = 8;
  struct Entry {
    std::invoke_result_t<Make> value;
    std::array<std::uint64_t, kWords> key;
    bool is_set;
  };
  auto& table = per_thread<std::array<Entry, 1 << kIndexBits>>();
  Entry& entry = table[(hash_words(key) * kGoldenRatio) >> (64 - kIndexBits)];
  if (!entry.is_set || entry.key != key) entry = {make(), key, true};
  return entry.value;
}

}  // namespace kops::cuda
