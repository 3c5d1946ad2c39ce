#pragma once

#include <vector>

#include "tune/search.hpp"

namespace kops::tune {

/// Scratch copies of a call's tensors, with the same strides and alignment.
class StandIns {
 public:
  /// Throws NO_MEMORY, also for a tensor that is mostly gaps.
  StandIns(const Device& device, std::span<const Output> originals);

  [[nodiscard]] std::span<std::byte* const> origins() const { return origins_; }

  /// Gives those that accumulate their originals' contents, and the others zeros.
  void reset() const;

  [[nodiscard]] bool agrees_with(const StandIns& reference) const;

 private:
  const Device& device_;
  std::vector<Output> originals_;
  std::vector<Buffer> buffers_;
  std::vector<std::byte*> origins_;
};

}  // namespace kops::tune
