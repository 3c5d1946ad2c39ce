// Copies new keys and values into their caches, bit for bit. Takes any problem.
//
// A task owns a slice of one sequence's new rows. Sequences are sliced only when there are too few
// of them to occupy the threads.
#include <algorithm>
#include <cstring>

#include "core/append_problem.hpp"
#include "core/kernel.hpp"
#include "cpu/plan.hpp"

namespace kops::cpu {
namespace {

constexpr double kBytesPerThread = 1 << 18;

/// Copies all the heads of one row.
void copy_row(const Strided<4>& cache, KeySlot to, const Strided<4>& fresh, KeySlot from,
              std::int64_t heads, std::int64_t channels) {
  const std::int64_t run = cache.stride[3] == 1 && fresh.stride[3] == 1 ? channels : 1;
  for (std::int64_t head = 0; head < heads; ++head) {
    for (std::int64_t channel = 0; channel < channels; channel += run) {
      std::memcpy(cache.at(to.entry, to.row, head, channel),
                  fresh.at(from.entry, from.row, head, channel), run * size_of(cache.dtype));
    }
  }
}

void launch(const AppendProblem& problem, const Config& /*config*/, std::byte* /*workspace*/,
            const Device& device) {
  const double bytes = static_cast<double>(problem.batch) * problem.rows.expected_length *
                       problem.heads * (problem.head_size + problem.value_size) *
                       size_of(problem.k.dtype);
  const std::int64_t workers = workers_for(bytes, kBytesPerThread, device);
  const std::int64_t slices = ceil_div(workers, problem.batch);

  const auto copy_slice = [&](std::int64_t task, std::int64_t /*worker*/) {
    const std::int64_t b = task / slices;
    const auto [start, length] = problem.rows[b];
    const std::int64_t size = ceil_div(length, slices);
    const std::int64_t first = task % slices * size;
    for (std::int64_t i = first; i < std::min(first + size, length); ++i) {
      const KeySlot from{b, start + i};
      const KeySlot to = problem.destination(b, i);
      if (to.entry < 0) continue;
      copy_row(problem.k_cache, to, problem.k, from, problem.heads, problem.head_size);
      copy_row(problem.v_cache, to, problem.v, from, problem.heads, problem.value_size);
    }
  };
  parallel_for(problem.batch * slices, workers, std::cref(copy_slice));
}

}  // namespace

extern const Kernel<AppendProblem> kAppendRows{.name = "rows", .launch = launch};

}  // namespace kops::cpu
