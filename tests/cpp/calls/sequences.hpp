// The forms that the queries or the keys of an attention call can take.
#pragma once

#include <optional>

#include "support/text.hpp"

namespace kops_test {

struct Sequences {
  enum Form : std::uint8_t { kBatched, kPacked, kPaged };

  struct Range {
    std::int64_t start = 0;
    std::int64_t length = 0;
  };

  Form form = kBatched;
  std::int64_t count = 1;
  /// The rows of a batch entry, of the packed tensor, or of a page.
  std::int64_t rows = 0;
  /// As the library gets them.
  std::optional<Shape> starts, lens;

  [[nodiscard]] Range range(std::int64_t b) const;
  [[nodiscard]] std::int64_t longest() const;
  [[nodiscard]] std::string description() const;
};

Sequences batched(std::int64_t count, std::int64_t rows);
Sequences right_padded(std::int64_t rows, const Shape& lens);
Sequences left_padded(std::int64_t rows, const Shape& starts);
Sequences padded(std::int64_t rows, const Shape& starts, const Shape& lens);
/// End to end, described by running offsets, with `spare_rows` after the last.
Sequences packed(const Shape& lens, std::int64_t spare_rows = 0);
/// Packed in a shuffled order with gaps, described by starts and lengths.
Sequences scattered(const Shape& lens);
/// In shuffled pages.
Sequences paged(std::int64_t page_size, const Shape& lens);

/// 0 to count - 1 in a fixed irregular order.
Shape shuffled(std::int64_t count);
/// `count` lengths of up to `longest`. About one in eight is zero.
Shape ragged_lengths(std::int64_t count, std::int64_t longest, std::uint64_t seed = 0);

}  // namespace kops_test
