#include "cuda/memory.hpp"

#include <atomic>
#include <bit>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "core/process_local.hpp"
#include "cuda/runtime.hpp"

namespace kops::cuda {
namespace {

/// What a pool keeps between synchronisations: enough for ordinary workspaces, not tuning scratch.
constexpr std::uint64_t kRetainedBytes = std::uint64_t{256} << 20;

struct Pools {
  std::mutex mutex;
  std::map<int, cudaMemPool_t> by_device;
};

cudaMemPool_t pool_of(int device) {
  auto& pools = process_local<Pools>();
  const std::scoped_lock lock(pools.mutex);
  cudaMemPool_t& pool = pools.by_device[device];
  if (pool == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    check(cudaMemPoolCreate(&pool, &properties), "creating the workspace pool");
    std::uint64_t retained = kRetainedBytes;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &retained),
          "configuring the workspace pool");
  }
  return pool;
}

/// Pool memory would enter a graph as memory nodes, which bar cloning it and nesting it. So a graph
/// borrows a plain block, and its destruction hands the block back for later graphs. Blocks are
/// never freed: that callback may not call CUDA, and cudaFree would stall the whole device.
struct GraphBlock {
  struct Borrower {
    unsigned long long capture = 0;
    cudaStream_t stream = nullptr;
    /// One handle names each thread's own default stream.
    std::thread::id thread;

    bool operator==(const Borrower&) const = default;
  };

  /// The memory ends with it.
  std::uint64_t context = 0;
  std::size_t size = 0;
  void* memory = nullptr;
  Borrower borrower;
  std::atomic<bool> lent{false};
};

struct GraphBlocks {
  std::mutex mutex;
  std::list<GraphBlock> all;
};

void lend(GraphBlock& block, cudaGraph_t graph, const GraphBlock::Borrower& borrower) {
  block.borrower = {};
  block.lent = true;
  tie_to_graph(graph, &block, [](void* lent) { static_cast<GraphBlock*>(lent)->lent = false; });
  block.borrower = borrower;
}

}  // namespace

std::byte* allocate_from_pool(int device, cudaStream_t stream, std::size_t size) {
  const RelaxedCapture relaxed;  // another thread may be capturing
  void* memory = nullptr;
  check_allocation(cudaMallocFromPoolAsync(&memory, size, pool_of(device), stream), size);
  return static_cast<std::byte*>(memory);
}

void release_to_pool(cudaStream_t stream, std::byte* memory) noexcept {
  const RelaxedCapture relaxed;
  cudaFreeAsync(memory, stream);
}

std::byte* allocate_for_graph(cudaStream_t stream, std::size_t size) {
  const auto [capture, graph] = active_capture(stream);
  const GraphBlock::Borrower borrower{capture, stream, std::this_thread::get_id()};
  const std::uint64_t context = current_context_id();

  auto& blocks = process_local<GraphBlocks>();
  const std::scoped_lock lock(blocks.mutex);
  GraphBlock* spare = nullptr;
  for (GraphBlock& block : blocks.all) {
    if (block.context != context || block.size < size) continue;
    if (block.lent && block.borrower == borrower) return static_cast<std::byte*>(block.memory);
    if (!block.lent && (spare == nullptr || block.size < spare->size)) spare = &block;
  }

  const RelaxedCapture relaxed;
  if (spare == nullptr) {
    // Powers of two bound what a run of growing requests leaves behind.
    std::list<GraphBlock> fresh(1);
    spare = &fresh.front();
    spare->context = context;
    spare->size = std::bit_ceil(size);
    check_allocation(cudaMalloc(&spare->memory, spare->size), spare->size);
    blocks.all.splice(blocks.all.end(), fresh);
  }
  lend(*spare, graph, borrower);
  return static_cast<std::byte*>(spare->memory);
}

}  // namespace kops::cuda
