#pragma once

#include <cstddef>
#include <cstdint>

#include "core/error.hpp"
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
    return take<T>(1, count);
  }

  /// Rows lie an odd number of lines apart, so that a column spreads over all the cache's sets.
  template <class T>
  Tile<T> tile(std::int64_t rows, std::int64_t cols) {
    constexpr std::int64_t kPerLine = kLineBytes / sizeof(T);
    const std::int64_t stride = (ceil_div(cols, kPerLine) | 1) * kPerLine;
    return {take<T>(rows, stride), rows, cols, stride};
  }

 private:
  /// More than any machine has, and little enough that the shares of all threads can be added up.
  static constexpr double kMostBytes = 0x1p48;

  /// A repeated input takes no memory, so its extents may be large enough to overflow a size.
  template <class T>
  T* take(std::int64_t rows, std::int64_t cols) {
    if (static_cast<double>(rows) * cols * sizeof(T) + used_ > kMostBytes) {
      fail(KOPS_ERR_NO_MEMORY, "these shapes need a workspace of over 2^48 bytes");
    }
    std::byte* piece = workspace_ != nullptr ? workspace_ + used_ : nullptr;
    used_ += round_up(rows * cols * std::int64_t{sizeof(T)}, kLineBytes);
    return reinterpret_cast<T*>(piece);
  }

  std::byte* workspace_;
  std::int64_t used_ = 0;
};

}  // namespace kops::cpu
