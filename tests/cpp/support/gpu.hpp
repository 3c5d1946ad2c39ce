// All that the tests need from CUDA. Failures throw std::runtime_error.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace kops_test::gpu {

/// Why GPU tests cannot run here; empty when they can. This starts CUDA.
const std::string& absence();
/// Whether the library runs its Hopper kernels here; and any but the generic ones and cuBLASLt.
bool is_hopper();
bool has_fast_kernels();

/// Whether a kernel has faulted or hung, after which this process cannot use the GPU.
bool lost();

std::byte* allocate(std::size_t size);
void release(std::byte* memory) noexcept;
/// In any direction, on the legacy stream; returns when the bytes have arrived.
void copy(std::byte* to, const std::byte* from, std::size_t size);

/// Throws when the stream's work faults, or outlasts KOPS_TEST_HANG_SECONDS (default 120).
void wait(void* stream = nullptr);

/// Only a `blocking` stream synchronises with the legacy stream.
std::shared_ptr<void> make_stream(bool blocking = false);

/// Records what `enqueue` puts on `stream`, in the strictest capture mode. The result replays it.
std::function<void()> capture(void* stream, const std::function<void()>& enqueue);

}  // namespace kops_test::gpu
