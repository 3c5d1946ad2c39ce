#include <cuda_runtime_api.h>
#include <kops/kops.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "support/gpu.hpp"

namespace kops_test::gpu {
namespace {

std::atomic<bool> is_lost = false;

void require(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  // An error that clearing does not remove has poisoned the context.
  cudaGetLastError();
  if (cudaFree(nullptr) != cudaSuccess) is_lost = true;
  throw std::runtime_error(std::string(action) + ": " + cudaGetErrorString(status));
}

/// Polls, since a blocking wait for a deadlocked kernel would end the whole run without a word.
template <class Condition>
bool becomes_true(const Condition& condition) {
  const char* setting = std::getenv("KOPS_TEST_HANG_SECONDS");
  const std::chrono::seconds patience(setting != nullptr ? std::strtol(setting, nullptr, 10) : 120);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

/// Asks the library, since a build may lack the code that its GPU could run.
bool has_matmul_kernel(const char* name) {
  std::array<std::int64_t, 2> shape{1, 1};
  DLTensor tensor{nullptr, {kDLCUDA, 0}, 2, {kDLFloat, 16, 1}, shape.data(), nullptr, 0};
  kops_exec exec = KOPS_EXEC_INIT;
  exec.flags = KOPS_DRY_RUN;
  exec.kernel = name;
  return kops_matmul(&tensor, &tensor, &tensor, nullptr, &exec) != KOPS_ERR_INVALID;
}

}  // namespace

const std::string& absence() {
  static const std::string reason = []() -> std::string {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) return std::string("no GPU: ") + cudaGetErrorString(status);
    return count == 0 ? "no GPU" : "";
  }();
  return reason;
}

bool is_hopper() {
  static const bool found = has_matmul_kernel("sm90_wgmma");
  return found;
}

bool has_fast_kernels() {
  static const bool found = has_matmul_kernel("sm80_mma");
  return found;
}

bool lost() {
  return is_lost;
}

std::byte* allocate(std::size_t size) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, size), "cudaMalloc");
  return static_cast<std::byte*>(memory);
}

void release(std::byte* memory) noexcept {
  // Freeing would wait for a hung kernel.
  if (!is_lost) cudaFree(memory);
}

void copy(std::byte* to, const std::byte* from, std::size_t size) {
  require(cudaMemcpy(to, from, size, cudaMemcpyDefault), "cudaMemcpy");
  // An upload from pageable memory may return early.
  require(cudaStreamSynchronize(nullptr), "cudaMemcpy");
}

void wait(void* stream) {
  cudaError_t status = cudaSuccess;
  const bool finished = becomes_true([&] {
    status = cudaStreamQuery(static_cast<cudaStream_t>(stream));
    return status != cudaErrorNotReady;
  });
  if (!finished) {
    is_lost = true;
    throw std::runtime_error("the GPU hangs");
  }
  require(status, "the GPU faulted");
}

std::shared_ptr<void> make_stream(bool blocking) {
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, blocking ? cudaStreamDefault : cudaStreamNonBlocking),
          "create a stream");
  return {stream, cudaStreamDestroy};
}

std::function<void()> capture(void* stream, const std::function<void()>& enqueue) {
  auto* const captured = static_cast<cudaStream_t>(stream);
  require(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal), "begin a capture");
  cudaGraph_t graph = nullptr;
  try {
    enqueue();
  } catch (...) {
    // A capture that stays open would fail every later test.
    cudaStreamEndCapture(captured, &graph);
    throw;
  }
  require(cudaStreamEndCapture(captured, &graph), "end the capture");
  const std::shared_ptr<CUgraph_st> graph_owner(graph, cudaGraphDestroy);

  cudaGraphExec_t executable = nullptr;
  require(cudaGraphInstantiateWithFlags(&executable, graph, 0), "instantiate the graph");
  const std::shared_ptr<CUgraphExec_st> owner(executable, cudaGraphExecDestroy);
  return [owner, graph_owner, captured] {
    require(cudaGraphLaunch(owner.get(), captured), "launch the graph");
    wait(captured);
  };
}

}  // namespace kops_test::gpu
