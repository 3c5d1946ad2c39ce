// Scratch memory on the current GPU, for work on `stream`.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace kops::cuda {

/// From a private stream-ordered pool, so that the host framework's pool settings are untouched.
std::byte* allocate_from_pool(int device, cudaStream_t stream, std::size_t size);
void release_to_pool(cudaStream_t stream, std::byte* memory) noexcept;

/// For a stream under capture. The memory belongs to the graph, and is not released by the caller.
/// Calls on one stream share it, so it holds nothing from one call to the next.
std::byte* allocate_for_graph(cudaStream_t stream, std::size_t size);

}  // namespace kops::cuda
