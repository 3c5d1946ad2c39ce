#include "calls/tokens.hpp"

#include <algorithm>
#include <utility>

namespace kops_test {
namespace {

/// One more than the longest sequence needs, so that every sequence has an unused page.
std::int64_t pages_per_sequence(const Sequences& keys) {
  std::int64_t end = 0;
  for (std::int64_t b = 0; b < keys.count; ++b) {
    end = std::max(end, keys.range(b).start + keys.range(b).length);
  }
  return (end + keys.rows - 1) / keys.rows + 1;
}

}  // namespace

Shape token_shape(const Sequences& sequences, std::int64_t heads, std::int64_t channels) {
  if (sequences.form == Sequences::kPacked) return {sequences.rows, heads, channels};
  const std::int64_t pages =
      sequences.form == Sequences::kPaged ? pages_per_sequence(sequences) : 1;
  return {sequences.count * pages, sequences.rows, heads, channels};
}

Shape lse_shape(const Shape& out) {
  Shape shape(out.begin(), out.end() - 1);
  std::swap(shape.end()[-1], shape.end()[-2]);
  return shape;
}

Array make_indices(Device device, Type type, const std::optional<Shape>& values,
                   const Layout& layout) {
  return values ? Array::indices(device, type, *values, layout) : Array();
}

Array make_page_table(Device device, Type type, const Sequences& sequences, const Layout& layout) {
  if (sequences.form != Sequences::kPaged) return {};
  const Shape shape{sequences.count, pages_per_sequence(sequences)};
  const Shape pages = shuffled(count_of(shape));
  Array table = Array::input(device, type, shape, layout);
  table.fill([&](std::int64_t i) { return static_cast<double>(pages[i]); });
  return table;
}

TokenRows locate_tokens(const Sequences& sequences, const Array& page_table) {
  const std::vector<double> pages = page_table ? page_table.values() : std::vector<double>{};
  TokenRows rows(sequences.count);
  for (std::int64_t b = 0; b < sequences.count; ++b) {
    const auto [start, length] = sequences.range(b);
    for (std::int64_t row = start; row < start + length; ++row) {
      if (sequences.form == Sequences::kPaged) {
        const double page = pages[b * page_table.shape()[1] + row / sequences.rows];
        rows[b].push_back(static_cast<std::int64_t>(page) * sequences.rows + row % sequences.rows);
      } else {
        rows[b].push_back(sequences.form == Sequences::kPacked ? row : b * sequences.rows + row);
      }
    }
  }
  return rows;
}

std::vector<bool> used_rows(const Shape& shape, const TokenRows& tokens) {
  std::vector<bool> used(count_of({shape.begin(), shape.end() - 2}));
  for (const Shape& sequence : tokens) {
    for (const std::int64_t row : sequence) {
      used[row] = true;
    }
  }
  return used;
}

void fill_unused_rows(const Array& tensor, const TokenRows& tokens, double value) {
  const Shape& shape = tensor.shape();
  const std::vector<bool> used = used_rows(shape, tokens);
  if (std::find(used.begin(), used.end(), false) == used.end()) return;
  const std::int64_t row_size = shape.end()[-2] * shape.back();
  tensor.for_each([&](std::int64_t position, std::int64_t offset) {
    if (!used[position / row_size]) store(tensor.type(), tensor.buffer().before() + offset, value);
  });
}

}  // namespace kops_test
