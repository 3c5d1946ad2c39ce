#pragma once

#include <bit>
#include <cstdint>

namespace kops {

/// 2^64 over the golden ratio: multiplying by it spreads a word's bits upwards.
constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// The multiplications do not wait for each other, as they would in a general hash of the bytes.
template <class Words>
std::uint64_t hash_words(const Words& words) {
  std::uint64_t hash = 0;
  for (const auto word : words) {
    hash = std::rotl(hash, 7) + static_cast<std::uint64_t>(word) * kGoldenRatio;
  }
  return hash;
}

}  // namespace kops
