#include <algorithm>
#include <vector>

#include "core/error.hpp"
#include "ops/attention_arguments.hpp"
#include "ops/layout.hpp"

namespace kops::ops {
namespace {

/// An index tensor's values, where the host can read them.
class HostIndices {
 public:
  HostIndices(const Tensor& tensor, const Device& device) : view_(strided<2>(tensor)) {
    const bool already_here = device.info().compute_capability == 0;
    if (!tensor || tensor.empty() || already_here) return;
    const ByteRange range = tensor.bytes();
    copy_.resize(range.size());
    device.download(copy_.data(), tensor.data + range.begin, copy_.size());
    view_.data = copy_.data() - range.begin;
  }

  [[nodiscard]] std::int64_t at(std::int64_t row, std::int64_t column) const {
    return load_index(view_.at(row, column), view_.dtype);
  }
  std::int64_t operator[](std::int64_t index) const { return at(0, index); }

 private:
  Strided<2> view_;
  std::vector<std::byte> copy_;
};

void expect_within(const Tensor& tensor, std::int64_t index, std::int64_t value, std::int64_t low,
                   std::int64_t high, const char* owner, std::int64_t rows) {
  if (value >= low && value <= high) return;
  invalid(tensor.name, "[", index, "]: expected ", low, " to ", high, " (", owner, " has ", rows,
          " rows), got ", value);
}

std::vector<RowRange> read_ranges(const SequenceArguments& args, const Sequences& side,
                                  const char* owner, std::int64_t batch, const Device& device) {
  const HostIndices starts(args.starts, device);
  const HostIndices lens(args.lens, device);
  std::vector<RowRange> ranges;
  for (std::int64_t b = 0; b < batch; ++b) {
    const std::int64_t start = args.starts ? starts[b] : 0;
    expect_within(args.starts, b, start, 0, side.rows, owner, side.rows);
    std::int64_t length = side.rows - start;
    if (args.lens) {
      expect_within(args.lens, b, lens[b], 0, length, owner, side.rows);
      length = lens[b];
    } else if (side.packed) {
      expect_within(args.starts, b + 1, starts[b + 1], start, side.rows, owner, side.rows);
      length = starts[b + 1] - start;
    }
    if (length > side.max_length) {
      invalid("bias or mask: expected an axis that covers the ", length, " rows of sequence ", b,
              " in ", owner, ", got one of ", side.max_length);
    }
    ranges.push_back({start, length});
  }
  return ranges;
}

void expect_disjoint_queries(std::vector<RowRange> ranges) {
  std::erase_if(ranges, [](const RowRange& range) { return range.length == 0; });
  std::sort(ranges.begin(), ranges.end(),
            [](const RowRange& left, const RowRange& right) { return left.start < right.start; });
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    const auto [start, length] = ranges[i - 1];
    if (start + length <= ranges[i].start) continue;
    invalid("q_starts: expected sequences that do not overlap, got ", length, " rows from ", start,
            " and ", ranges[i].length, " rows from ", ranges[i].start);
  }
}

/// Only the pages that hold keys count: the rest of a table may hold anything.
void check_pages(const Tensor& table, const std::vector<RowRange>& keys,
                 const AttentionProblem& problem, const Device& device) {
  const HostIndices pages(table, device);
  for (std::int64_t b = 0; b < problem.batch; ++b) {
    const auto [start, length] = keys[b];
    if (length == 0) continue;
    const std::int64_t end = ceil_div(start + length, problem.page_size);
    for (std::int64_t slot = start / problem.page_size; slot < end; ++slot) {
      const std::int64_t page = pages.at(b, slot);
      if (page >= 0 && page < problem.page_count) continue;
      invalid("page_table[", b, ", ", slot, "]: expected one of the ", problem.page_count,
              " pages of k, got ", page);
    }
  }
}

}  // namespace

void check_indices(const AttentionArguments& args, const AttentionProblem& problem,
                   const Device& device) {
  if (!problem.queries.uniform()) {
    auto queries = read_ranges(args.queries, problem.queries, "q", problem.batch, device);
    if (problem.queries.packed) expect_disjoint_queries(std::move(queries));
  }
  if (problem.keys.uniform()) return;
  if (!args.page_table) {
    read_ranges(args.keys, problem.keys, "k", problem.batch, device);
    return;
  }
  // Kernels see no rows in a cache without pages, but the fault to name is the page number.
  Sequences reach = problem.keys;
  reach.rows = args.page_table.shape[1] * problem.page_size;
  if (problem.page_count == 0) reach.max_length = reach.rows;
  check_pages(args.page_table, read_ranges(args.keys, reach, "page_table", problem.batch, device),
              problem, device);
}

}  // namespace kops::ops
