// The sizes of warps and of their tiles, for kernels and for the host code that plans them.
#pragma once

namespace kops::cuda {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffff;

/// The warps that run one wgmma together.
constexpr int kWarpgroupWarps = 4;
constexpr int kWarpgroupSize = kWarpgroupWarps * kWarpSize;

/// The rows of a register tile, and the lanes that share two of them (tile/register_tile.cuh).
constexpr int kWarpRows = 16;
constexpr int kWarpgroupRows = kWarpgroupWarps * kWarpRows;
constexpr int kQuadLanes = 4;

}  // namespace kops::cuda
