#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/tile.hpp"

namespace kops::cpu {

/// Hands out dirty, line-aligned pieces of a workspace. Without one it only adds up their sizes,
/// so the code that lays a workspace out also measures it.
class Scratch {
 public:
  explicit Scratch(std::byte* workspace = nullptr) : workspace_(workspace) {}

  [[nodiscard]] std::int64_t used() const { return used_; }

  /// Has room up to a whole number of vectors.
  template <class T>
  T* array(std::int64_t count) {
    std::byte* piece = workspace_ != nullptr ? workspace_ + used_ : nullptr;
    used_ += round_up(count * std::int64_t{sizeof(T)}, kLineBytes);
    return reinterpret_cast<T*>(piece);
  }

  /// Rows lie an odd number of lines apart, so that a column spreads over all the cache's sets.
  template <class T>
  Tile<T> tile(std::int64_t rows, std::int64_t cols) {
    constexpr std::int64_t kPerLine = kLineBytes / sizeof(T);
    const std::int64_t stride = (ceil_div(cols, kPerLine) | 1) * kPerLine;
    return {array<T>(rows * stride), rows, cols, stride};
  }

 private:
  std::byte* workspace_;
  std::int64_t used_ = 0;
};

}  // namespace kops::cpu
