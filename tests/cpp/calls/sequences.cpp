#include "calls/sequences.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/random.hpp"

namespace kops_test {

Sequences::Range Sequences::range(std::int64_t b) const {
  const std::int64_t start = starts ? (*starts)[b] : 0;
  if (lens) return {start, (*lens)[b]};
  return {start, (form == kPacked && starts ? (*starts)[b + 1] : rows) - start};
}

std::int64_t Sequences::longest() const {
  std::int64_t longest = 0;
  for (std::int64_t b = 0; b < count; ++b) {
    longest = std::max(longest, range(b).length);
  }
  return longest;
}

std::string Sequences::description() const {
  return (starts ? " starts" + listed(*starts) : "") + (lens ? " lens" + listed(*lens) : "");
}

Sequences batched(std::int64_t count, std::int64_t rows) {
  return {.count = count, .rows = rows};
}

Sequences right_padded(std::int64_t rows, const Shape& lens) {
  return {.count = std::ssize(lens), .rows = rows, .lens = lens};
}

Sequences left_padded(std::int64_t rows, const Shape& starts) {
  return {.count = std::ssize(starts), .rows = rows, .starts = starts};
}

Sequences padded(std::int64_t rows, const Shape& starts, const Shape& lens) {
  return {.count = std::ssize(lens), .rows = rows, .starts = starts, .lens = lens};
}

Sequences packed(const Shape& lens, std::int64_t spare_rows) {
  Shape offsets(lens.size() + 1);
  std::partial_sum(lens.begin(), lens.end(), offsets.begin() + 1);
  return {Sequences::kPacked, std::ssize(lens), offsets.back() + spare_rows, offsets};
}

Sequences scattered(const Shape& lens) {
  Shape starts(lens.size());
  Random random(lens.size());
  std::int64_t rows = 3;
  for (const std::int64_t b : shuffled(std::ssize(lens))) {
    starts[b] = rows;
    rows += lens[b] + random.between(0, 9);
  }
  return {Sequences::kPacked, std::ssize(lens), rows, starts, lens};
}

Sequences paged(std::int64_t page_size, const Shape& lens) {
  return {.form = Sequences::kPaged, .count = std::ssize(lens), .rows = page_size, .lens = lens};
}

Shape shuffled(std::int64_t count) {
  Shape order(count);
  std::iota(order.begin(), order.end(), 0);
  Random random(count);
  for (std::int64_t i = 1; i < count; ++i) {
    std::swap(order[i], order[random.between(0, i - 1)]);
  }
  return order;
}

Shape ragged_lengths(std::int64_t count, std::int64_t longest, std::uint64_t seed) {
  Shape lens(count);
  Random random(seed, count);
  for (std::int64_t& length : lens) {
    length = random.one_in(8) ? 0 : random.between(1, longest);
  }
  return lens;
}

}  // namespace kops_test
