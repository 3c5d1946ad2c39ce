#pragma once

#include <cuda.h>

#include <span>

namespace kops::cuda {

/// A TMA map whose boxes land in the layout of a SharedTile, with zeros outside the tensor. Axes go
/// innermost first, and `pitches` has the bytes of all but that one. Throws DEVICE.
CUtensorMap encode_tensor_map(CUtensorMapDataType type, void* data,
                              std::span<const cuuint64_t> sizes,
                              std::span<const cuuint64_t> pitches, std::span<const cuuint32_t> box);

}  // namespace kops::cuda
