#include "cpu/attention/padding.hpp"

#include <cstring>
#include <limits>

#include "cpu/plan.hpp"

namespace kops::cpu {
namespace {

/// One head of one row.
struct Place {
  std::int64_t entry, row, head;
};

template <class Visit>
void for_each_padded(const Sequences& side, std::int64_t batch, std::int64_t heads,
                     std::int64_t workers, const Visit& visit) {
  if (side.packed || side.uniform()) return;
  const auto visit_entry = [&](std::int64_t entry, std::int64_t /*worker*/) {
    const auto [start, length] = side[entry];
    for (std::int64_t row = 0; row < side.rows; ++row) {
      if (row >= start && row < start + length) continue;
      for (std::int64_t head = 0; head < heads; ++head) {
        visit(Place{entry, row, head});
      }
    }
  };
  parallel_for(batch, workers, std::cref(visit_entry));
}

void clear_channels(const Strided<4>& tensor, Place place, std::int64_t channels) {
  const std::int64_t run = tensor.stride[3] == 1 ? channels : 1;
  for (std::int64_t channel = 0; channel < channels; channel += run) {
    std::memset(tensor.at(place.entry, place.row, place.head, channel), 0,
                run * size_of(tensor.dtype));
  }
}

}  // namespace

void clear_padded_queries(const AttentionProblem& problem, std::int64_t workers) {
  for_each_padded(problem.queries, problem.batch, problem.heads, workers, [&](Place place) {
    clear_channels(problem.out, place, problem.value_size);
    if (!problem.lse) return;
    with_float_type(problem.lse.dtype, [&]<class T>(T) {
      const T nothing = -std::numeric_limits<T>::infinity();
      std::memcpy(problem.lse.at(place.entry, place.head, place.row), &nothing, sizeof(T));
    });
  });
}

void clear_padded_gradients(const AttentionBackwardProblem& problem, std::int64_t workers) {
  const AttentionProblem& forward = problem.forward;
  for_each_padded(forward.queries, forward.batch, forward.heads, workers,
                  [&](Place place) { clear_channels(problem.dq, place, forward.head_size); });
  for_each_padded(forward.keys, forward.batch, forward.kv_heads, workers, [&](Place place) {
    clear_channels(problem.dk, place, forward.head_size);
    clear_channels(problem.dv, place, forward.value_size);
  });
}

}  // namespace kops::cpu
