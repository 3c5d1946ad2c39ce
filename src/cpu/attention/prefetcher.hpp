// Asks for a caller's rows before they are needed. With heads side by side, the rows of one head
// lie a page or more apart, which the processor's own prefetcher does not follow.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/scratch.hpp"

namespace kops::cpu {

/// The memory of a matrix whose rows are contiguous. Any other has no rows here.
struct RowSpans {
  RowSpans(const Strided<2>& matrix, std::int64_t row_count, std::int64_t cols)
      : data(matrix.data),
        stride(matrix.stride[0] * size_of(matrix.dtype)),
        bytes(cols * size_of(matrix.dtype)),
        rows(matrix.stride[1] == 1 && cols > 0 ? row_count : 0) {}

  /// Brings the first `count` rows to the L2 cache, and drops them from the spans.
  void prefetch(std::int64_t count) {
    for (count = std::min(count, rows); count > 0; --count, --rows, data += stride) {
      const auto misalignment = reinterpret_cast<std::uintptr_t>(data) % kLineBytes;
      for (const std::byte* line = data - misalignment; line < data + bytes; line += kLineBytes) {
        __builtin_prefetch(line, 0, 2);
        // A compiler may delete a loop that only prefetches.
        asm volatile("");
      }
    }
  }

  const std::byte* data;
  std::int64_t stride, bytes, rows;
};

/// A stack of rows that are fetched a few at a time, between short stretches of arithmetic. Asking
/// for all at once would stall, since a core tracks only some dozens of misses.
class Prefetcher {
 public:
  Prefetcher(std::int64_t capacity, Scratch& scratch)
      : stack_(scratch.array<RowSpans>(capacity)), capacity_(capacity) {}

  [[nodiscard]] bool idle() const { return size_ == 0; }

  void clear() {
    size_ = lasting_ = 0;
    rows_ = 0;
  }

  /// Spares all that is waiting from forget().
  void keep() { lasting_ = size_; }

  /// Drops rows whose time has passed.
  void forget() {
    for (lasting_ = std::min(lasting_, size_); size_ > lasting_; --size_) {
      rows_ -= stack_[size_ - 1].rows;
    }
  }

  /// They go before all that is waiting. A full stack leaves them out.
  void add(const RowSpans& spans) {
    if (size_ == capacity_ || spans.rows == 0) return;
    stack_[size_++] = spans;
    rows_ += spans.rows;
  }

  /// Sets the pace, so that this many steps fetch all that is waiting.
  void spread_over(std::int64_t steps) {
    rows_per_step_ = std::min(ceil_div(rows_, steps), kMostRowsPerStep);
  }

  void step() {
    for (std::int64_t wanted = rows_per_step_; wanted > 0 && size_ > 0;) {
      RowSpans& top = stack_[size_ - 1];
      const std::int64_t count = std::min(wanted, top.rows);
      top.prefetch(count);
      wanted -= count;
      rows_ -= count;
      if (top.rows == 0) --size_;
    }
  }

 private:
  static constexpr std::int64_t kMostRowsPerStep = 16;

  RowSpans* stack_;
  std::int64_t capacity_;
  std::int64_t size_ = 0, lasting_ = 0, rows_ = 0, rows_per_step_ = 0;
};

}  // namespace kops::cpu
