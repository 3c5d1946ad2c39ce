#include "ops/sequences.hpp"

#include "core/error.hpp"
#include "ops/checks.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

/// Checks and kernels walk the sequences, which cost no memory when they are empty or broadcast.
std::int64_t limited_count(std::int64_t sequences, const Tensor& source) {
  constexpr std::int64_t kMaxSequences = std::int64_t{1} << 26;
  if (sequences <= kMaxSequences) return sequences;
  unsupported(source.name, ": expected at most 2^26 sequences, got shape ", source.shape,
              "; split the call");
}

}  // namespace

void expect_rows_of_heads(const Tensor& tensor) {
  if (tensor.rank() == 3 || tensor.rank() == 4) return;
  invalid(tensor.name, ": expected shape [B, S, H, D] or packed [T, H, D], got ", tensor.shape);
}

void expect_lse_shape(const Tensor& lse, const Tensor& rows) {
  if (is_packed(rows)) {
    expect_shape(lse, {rows.shape[1], rows.shape[0]}, "[H, T]");
  } else {
    expect_shape(lse, {rows.shape[0], rows.shape[2], rows.shape[1]}, "[B, H, Sq]");
  }
}

void expect_entries(const Tensor& tensor, std::int64_t batch, const Tensor& owner) {
  if (tensor.rank() == 4 && tensor.shape[0] == batch) return;
  invalid(tensor.name, ": expected ", batch, " batch entries, one for each sequence of ",
          owner.name, ", got ", tensor.shape);
}

std::int64_t count_sequences(const Tensor& tensor, const SequenceArguments& args,
                             const char* starts_name) {
  if (!is_packed(tensor)) return limited_count(tensor.shape[0], tensor);
  const auto& [starts, lens] = args;
  if (!starts) {
    invalid(starts_name, ": expected offsets for packed ", tensor.name, " ", tensor.shape,
            ", got none");
  }
  const Tensor& counted = lens ? lens : starts;
  if (counted.rank() != 1 || (!lens && starts.empty())) {
    invalid(counted.name, ": expected shape ", lens ? "[B]" : "[B + 1]", ", got ", counted.shape);
  }
  return limited_count(lens ? lens.shape[0] : starts.shape[0] - 1, counted);
}

Sequences read_sequences(const SequenceArguments& args, std::int64_t batch, std::int64_t rows,
                         bool packed, std::int64_t hint) {
  expect_index_dtype(args.starts);
  expect_index_dtype(args.lens);
  expect_shape(args.lens, {batch}, "one for each sequence");
  if (packed && !args.lens) {
    expect_shape(args.starts, {batch + 1}, "B + 1 running offsets, since no lengths are given");
  } else {
    expect_shape(args.starts, {batch}, "one for each sequence");
  }

  Sequences side{strided<1>(args.starts), strided<1>(args.lens), rows, rows, rows, packed};
  if (hint > 0 && !side.uniform()) {
    side.expected_length = std::min(hint, rows);
  } else if (packed && batch > 0) {
    side.expected_length = ceil_div(rows, batch);
  }
  return side;
}

std::int64_t paged_rows(const Tensor& table, const Tensor& cache, std::int64_t batch) {
  expect_index_dtype(table);
  if (cache.rank() != 4) {
    invalid(cache.name, ": expected shape [pages, page_size, Hk, D] with page_table, got ",
            cache.shape);
  }
  if (table.rank() != 2 || table.shape[0] != batch) {
    invalid("page_table: expected shape [", batch, ", max_pages], got ", table.shape);
  }
  std::int64_t rows = 0;
  if (__builtin_mul_overflow(table.shape[1], cache.shape[1], &rows) ||
      rows > AttentionProblem::kUnbounded / 4) {
    invalid("page_table: expected at most 2^58 keys a sequence, got ", table.shape, " pages of ",
            cache.shape[1]);
  }
  return rows;
}

}  // namespace kops::ops
