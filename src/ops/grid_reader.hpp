// Reads a caller's 0/1 grid into bits.
#pragma once

#include <kops/kops.h>

#include <cstdint>
#include <vector>

#include "layout/bit_matrix.hpp"

namespace kops::ops {

struct GridBits {
  /// Whether the grid has no head axis. `heads` is then 1.
  bool shared = false;
  std::int64_t heads = 0;
  /// The ones of all heads.
  std::int64_t blocks = 0;
  /// The grid of every head, or the one that all have.
  std::vector<layout::BitMatrix> planned;
};

/// Checks the grid's device, type, values and limits.
GridBits read_grid(const DLTensor* given);

}  // namespace kops::ops
