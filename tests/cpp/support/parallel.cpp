#include "support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace kops_test {

void parallel_for(std::int64_t count, std::int64_t item_cost,
                  const std::function<void(std::int64_t, std::int64_t)>& body) {
  constexpr std::int64_t kCostOfThread = 1 << 20;
  constexpr std::int64_t kPiecesPerThread = 8;
  static const auto cores = std::clamp<std::int64_t>(std::thread::hardware_concurrency(), 1, 16);

  const std::int64_t threads =
      std::clamp<std::int64_t>(count * item_cost / kCostOfThread, 1, cores);
  const std::int64_t piece = count / (threads * kPiecesPerThread) + 1;
  std::atomic<std::int64_t> next = 0;
  const auto work = [&] {
    for (auto begin = next.fetch_add(piece); begin < count; begin = next.fetch_add(piece)) {
      body(begin, std::min(begin + piece, count));
    }
  };
  std::vector<std::jthread> helpers;
  helpers.reserve(threads);
  for (std::int64_t i = 1; i < threads; ++i) {
    helpers.emplace_back(work);
  }
  work();
}

}  // namespace kops_test
