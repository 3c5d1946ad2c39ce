#include "ops/index_checks.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

/// An index tensor's values, where the host can read them.
class HostIndices {
 public:
  HostIndices(const Tensor& tensor, const Device& device) : view_(strided<2>(tensor)) {
    const bool already_here = device.is_cpu();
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

/// The rows of a page that one entry of a table stands for. `end` may lie beyond the page.
struct PageRows {
  std::int64_t page, begin, end;
  std::int64_t sequence, slot;

  auto operator<=>(const PageRows&) const = default;
};

void expect_written_once(std::vector<PageRows> parts) {
  std::ranges::sort(parts);
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const PageRows& earlier = parts[i - 1];
    const PageRows& later = parts[i];
    if (earlier.page != later.page || earlier.end <= later.begin) continue;
    invalid("page_table[", later.sequence, ", ", later.slot,
            "]: expected a place of its own for each new row, got row ", later.begin, " of page ",
            later.page, ", which page_table[", earlier.sequence, ", ", earlier.slot,
            "] also takes");
  }
}

}  // namespace

bool should_check_indices(Call& call) {
  if (call.has(KOPS_DRY_RUN)) return false;
  if (call.on_cpu()) return true;
  if (call.has(KOPS_CHECK_INDICES) && call.device().capturing()) {
    unsupported("exec.flags: KOPS_CHECK_INDICES reads device memory, which graph capture forbids");
  }
  return call.has(KOPS_CHECK_INDICES);
}

std::vector<RowRange> checked_ranges(const SequenceArguments& args, const Sequences& side,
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
      invalid("bias, mask or layout: expected an axis that covers the ", length,
              " rows of sequence ", b, " in ", owner, ", got one of ", side.max_length);
    }
    ranges.push_back({start, length});
  }
  return ranges;
}

void expect_disjoint(std::vector<RowRange> ranges, const Tensor& starts) {
  std::erase_if(ranges, [](const RowRange& range) { return range.length == 0; });
  std::sort(ranges.begin(), ranges.end(),
            [](const RowRange& left, const RowRange& right) { return left.start < right.start; });
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    const auto [start, length] = ranges[i - 1];
    if (start + length <= ranges[i].start) continue;
    invalid(starts.name, ": expected sequences that do not overlap, got ", length, " rows from ",
            start, " and ", ranges[i].length, " rows from ", ranges[i].start);
  }
}

std::vector<RowRange> checked_destinations(const Tensor& cache_lens, std::vector<RowRange> ranges,
                                           std::int64_t capacity, const Device& device) {
  const HostIndices lens(cache_lens, device);
  for (std::int64_t b = 0; b < std::ssize(ranges); ++b) {
    ranges[b].start = lens[b];
    if (lens[b] >= 0 && lens[b] <= capacity - ranges[b].length) continue;
    invalid("cache_lens[", b, "]: expected 0 or more, with room for ", ranges[b].length,
            " new rows in a cache of ", capacity, ", got ", lens[b]);
  }
  return ranges;
}

void check_pages(const Tensor& table, const Tensor& cache, const std::vector<RowRange>& ranges,
                 PageUse use, const Device& device) {
  const HostIndices pages(table, device);
  const std::int64_t page_count = cache.shape[0];
  const std::int64_t page_size = cache.shape[1];
  std::vector<PageRows> written;
  for (std::int64_t b = 0; b < std::ssize(ranges); ++b) {
    const auto [start, length] = ranges[b];
    if (length == 0) continue;
    for (std::int64_t slot = start / page_size; slot < ceil_div(start + length, page_size);
         ++slot) {
      const std::int64_t page = pages.at(b, slot);
      if (page < 0 || page >= page_count) {
        invalid("page_table[", b, ", ", slot, "]: expected one of the ", page_count, " pages of ",
                cache.name, ", got ", page);
      }
      if (use == PageUse::read) continue;
      const std::int64_t first = start - slot * page_size;
      written.push_back({page, std::max<std::int64_t>(first, 0), first + length, b, slot});
    }
  }
  expect_written_once(std::move(written));
}

}  // namespace kops::ops
