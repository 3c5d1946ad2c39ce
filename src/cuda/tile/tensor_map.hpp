#pragma once

#include <cuda.h>

#include <cstdint>
#include <span>

namespace kops::cuda {

/// Whether TMA can step by this many bytes, along an axis of more than one entry.
constexpr bool is_mappable_pitch(std::int64_t bytes) {
  return bytes > 0 && bytes < (std::int64_t{1} << 40) && bytes % 16 == 0;
}

/// A TMA map whose boxes land in the layout of a SharedTile, with zeros outside the tensor. Axes go
/// innermost first, and `pitches` has the bytes of all but that one. Throws DEVICE.
CUtensorMap encode_tensor_map(CUtensorMapDataType type, void* data,
                              std::span<const cuuint64_t> sizes,
                              std::span<const cuuint64_t> pitches, std::span<const cuuint32_t> box);

}  // namespace kops::cuda
