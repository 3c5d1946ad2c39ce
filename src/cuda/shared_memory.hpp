// How the blocks on one SM divide its shared memory. `limit` is the most that one block may have.
#pragma once

namespace kops::cuda {

/// The limit on Hopper, and the highest of any GPU.
constexpr int kHopperSharedBytes = 227 * 1024;

/// The limit that every GPU from Ampere on reaches.
constexpr int kCommonSharedBytes = 99 * 1024;

/// What the driver takes for each block.
constexpr int kReservedSharedBytes = 1024;

/// How many blocks of `bytes` each fit at once.
constexpr int blocks_that_fit(int limit, int bytes) {
  return (limit + kReservedSharedBytes) / (bytes + kReservedSharedBytes);
}

/// The most bytes that each of `blocks` blocks may have.
constexpr int shared_bytes_each(int limit, int blocks) {
  return (limit + kReservedSharedBytes) / blocks - kReservedSharedBytes;
}

}  // namespace kops::cuda
