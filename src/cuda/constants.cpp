#include "cuda/constants.hpp"

#include <atomic>
#include <memory>
#include <utility>

#include "core/process_local.hpp"
#include "cuda/device.hpp"
#include "cuda/runtime.hpp"

namespace kops::cuda {
namespace {

using Memory = std::shared_ptr<const std::int32_t>;

/// A graph's share in some memory. The callback that ends it may not call CUDA, so it only joins a
/// list, which is emptied when constants next come or go.
struct Hold {
  Memory memory;
  Hold* next = nullptr;
};

struct EndedHolds {
  std::atomic<Hold*> first{nullptr};
};

void end_hold(void* ended) {
  auto* hold = static_cast<Hold*>(ended);
  std::atomic<Hold*>& first = process_local<EndedHolds>().first;
  while (!first.compare_exchange_weak(hold->next, hold)) {
  }
}

/// Freeing waits for the GPU, which a captured call must not. So `only` may name memory that is
/// known to have another owner.
void drop_ended_holds(const Memory* only = nullptr) {
  Hold* next = process_local<EndedHolds>().first.exchange(nullptr);
  while (next != nullptr) {
    Hold* hold = std::exchange(next, next->next);
    if (only == nullptr || hold->memory == *only) {
      delete hold;
    } else {
      end_hold(hold);
    }
  }
}

struct Free {
  int device;

  /// cudaFree() waits for the current GPU's work, so the right one is made current.
  void operator()(const std::int32_t* words) const noexcept {
    try {
      const auto current = open_device(device, nullptr, "layout_destroy");
      const RelaxedCapture relaxed;
      cudaFree(const_cast<std::int32_t*>(words));
    } catch (...) {  // NOLINT(bugprone-empty-catch)
      // A forked child has no such memory, and an exiting process or a failed GPU frees it anyway.
    }
  }
};

/// The deleter of Constants. Graphs share `memory` alone, so this runs when the owner lets go. Only
/// that can leave memory to a graph, so freeing what earlier graphs left bounds the total.
struct Disown {
  Memory memory;

  void operator()(const std::int32_t* /*words*/) noexcept {
    memory.reset();
    try {
      drop_ended_holds();
    } catch (...) {  // NOLINT(bugprone-empty-catch)
      // There was no memory to make the list, so it has no holds.
    }
  }
};

}  // namespace

Constants upload_constants(const Device& device, std::span<const std::int32_t> words) {
  if (!device.capturing()) drop_ended_holds();
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  check_allocation(cudaMalloc(&memory, words.size_bytes()), words.size_bytes());
  Memory copy(static_cast<const std::int32_t*>(memory), Free{device.info().index});

  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owned(stream, cudaStreamDestroy);
  check(cudaMemcpyAsync(memory, words.data(), words.size_bytes(), cudaMemcpyHostToDevice, stream),
        "copying a layout to the GPU");
  check(cudaStreamSynchronize(stream), "copying a layout to the GPU");
  const std::int32_t* const start = copy.get();
  return {start, Disown{std::move(copy)}};
}

void retain_for_graph(cudaStream_t stream, const Constants& constants) {
  const Memory& memory = std::get_deleter<Disown>(constants)->memory;
  drop_ended_holds(&memory);
  cudaGraph_t graph = active_capture(stream).graph;
  tie_to_graph(graph, new Hold{memory}, end_hold);
}

}  // namespace kops::cuda
