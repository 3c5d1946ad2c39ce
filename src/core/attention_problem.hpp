#pragma once

#include "core/block_grid.hpp"
#include "core/dropout.hpp"
#include "core/strided.hpp"

namespace kops {

/// `length` rows from row `start`.
struct RowRange {
  std::int64_t start = 0;
  std::int64_t length = 0;
};

/// Where the sequences of one side, queries or keys, lie. Every batch form is a start and a length.
struct Sequences {
  Strided<1> starts, lens;
  /// The rows of a batch entry; all the rows when packed; the table's reach when paged.
  std::int64_t rows = 0;
  /// No sequence may be longer: `rows`, or less where a bias, mask or layout ends sooner.
  std::int64_t max_length = 0;
  /// A guess at the longest sequence, good only for choosing kernels.
  std::int64_t expected_length = 0;
  /// All sequences share one entry. Without `lens`, `starts` then holds running offsets.
  bool packed = false;

  /// Whether every sequence is a whole batch entry.
  [[nodiscard]] KOPS_HOST_DEVICE bool uniform() const { return !starts && !lens; }

  /// Sequence `b`, clamped to the tensor so that bad indices cannot reach outside it.
  KOPS_HOST_DEVICE RowRange operator[](std::int64_t b) const {
    const std::int64_t start = starts ? clamped(starts, b) : 0;
    std::int64_t length = rows - start;
    if (lens) {
      length = clamp_to<std::int64_t>(clamped(lens, b), 0, length);
    } else if (packed) {
      length = clamped(starts, b + 1) - start;
    }
    return {start, clamp_to<std::int64_t>(length, 0, max_length)};
  }

 private:
  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t clamped(const Strided<1>& indices,
                                                      std::int64_t b) const {
    return clamp_to<std::int64_t>(load_index(indices.at(b), indices.dtype), 0, rows);
  }
};

/// Where a key lies in `k` and `v`: their first two indices.
struct KeySlot {
  std::int64_t entry = 0;
  std::int64_t row = 0;
};

/// Attention over `batch` sequences; kops.h gives the maths. There is always something to write,
/// but keys, `head_size` and `value_size` may each be empty.
struct AttentionProblem {
  /// Stands for a missing window bound. Positions are smaller, and sums of a few still fit.
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 60;

  std::int64_t batch = 0, heads = 0, kv_heads = 0, head_size = 0, value_size = 0;
  /// [entry, row, head, channel], all of one float type. A packed tensor's entry stride is zero.
  Strided<4> q, k, v, out;
  /// [entry, head, row]. Rows count as in `q`, so from the entry's start and not the sequence's.
  Strided<3> lse;
  Sequences queries, keys;

  /// [sequence, page]. When present, an entry of `k` and `v` is a page.
  Strided<2> page_table;
  std::int64_t page_size = 0, page_count = 0;

  double scale = 1;
  /// Zero for none.
  double softcap = 0;
  /// Causal is window_right == 0.
  std::int64_t window_left = kUnbounded, window_right = kUnbounded;
  bool has_q_position = false;
  std::int64_t q_position = 0;
  /// [sequence, head, i, j], with i and j counted within the sequences.
  Strided<4> bias, mask;
  /// [sequence, head].
  Strided<2> alibi_slopes;
  Strided<1> sinks;
  Dropout dropout;
  /// It covers every sequence: `max_length` ends no later than its blocks.
  BlockGrid layout;

  auto outputs() { return std::array{&out.data, &lse.data}; }

  /// The position of a sequence's first query among its keys.
  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t first_position(std::int64_t q_length,
                                                             std::int64_t k_length) const {
    return has_q_position ? q_position : k_length - q_length;
  }

  /// The keys that the window shows to any query at positions `first` to `last`, inclusive.
  [[nodiscard]] KOPS_HOST_DEVICE RowRange visible_keys(std::int64_t first, std::int64_t last,
                                                       std::int64_t k_length) const {
    const auto begin = clamp_to<std::int64_t>(first - window_left, 0, k_length);
    const auto end = clamp_to<std::int64_t>(last + window_right + 1, begin, k_length);
    return {begin, end - begin};
  }

  /// Key `j` of sequence `b`, whose range is `sequence`. A bad page number is clamped.
  [[nodiscard]] KOPS_HOST_DEVICE KeySlot key_slot(std::int64_t b, RowRange sequence,
                                                  std::int64_t j) const {
    const std::int64_t row = sequence.start + j;
    if (!page_table) return {b, row};
    const std::int64_t page = load_index(page_table.at(b, row / page_size), page_table.dtype);
    return {clamp_to<std::int64_t>(page, 0, page_count - 1), row % page_size};
  }
};

}  // namespace kops
