// Aligned copies of the matmul inputs that TMA or wgmma cannot take as they are.
#pragma once

#include <span>

#include "core/device.hpp"
#include "cuda/matmul/sm90_stack.hpp"

namespace kops::cuda::gemm {

struct Repacking {
  /// Of any strides and alignment.
  Stack source;
  /// Compact but for the padding of its lines, which are a multiple of 16 bytes apart.
  Stack target;
  /// For 8-bit elements only.
  bool transposes = false;

  [[nodiscard]] std::int64_t target_bytes() const {
    return target.lines() * target.stride[Stack::kLine];
  }
};

/// With lines a multiple of `alignment` bytes apart. The caller sets target.data.
Repacking plan_repacking(const Stack& source, bool transposes, std::int64_t alignment);

/// The most that one copy may hold, so that its vectors can be counted in an int.
constexpr std::int64_t kMaxRepackedBytes = std::int64_t{31} << 30;

/// Starts one or two copies, in one launch.
void repack(std::span<const Repacking> copies, const Device& device);

}  // namespace kops::cuda::gemm
