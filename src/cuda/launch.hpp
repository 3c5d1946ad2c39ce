// The part of a kernel's launch that does not depend on its parameters.
#pragma once

#include "cuda/runtime.hpp"

namespace kops::cuda {

struct Grid {
  std::int64_t blocks = 1;
  dim3 threads;
  std::size_t shared_bytes = 0;
  /// Blocks in a cluster. More than one needs Hopper.
  int cluster = 1;
  /// On Hopper, start while the stream's previous kernel drains. The kernel must wait for that one,
  /// as ptx::follow_previous_kernel() does, before it reads or writes any tensor or workspace.
  bool early_start = false;
  /// The grid's second axis, up to 65535.
  int block_rows = 1;
};

/// `arguments` points to each of the kernel's. Throws DEVICE.
void launch_untyped(const void* kernel, const Grid& grid, const Device& device,
                    const void* const* arguments);

}  // namespace kops::cuda
