// The shapes of the batch forms (batched, packed, paged), which the attention operations share.
#pragma once

#include "core/attention_problem.hpp"
#include "core/tensor.hpp"

namespace kops::ops {

/// The index tensors that place sequences in a tensor.
struct SequenceArguments {
  Tensor starts, lens;
};

inline bool is_packed(const Tensor& tensor) {
  return tensor.rank() == 3;
}

inline Dims with_last(Dims shape, std::int64_t extent) {
  shape[-1] = extent;
  return shape;
}

/// [B, S, H, D] or [T, H, D].
void expect_rows_of_heads(const Tensor& tensor);
void expect_lse_shape(const Tensor& lse, const Tensor& rows);
/// One batch entry for each sequence of `owner`.
void expect_entries(const Tensor& tensor, std::int64_t batch, const Tensor& owner);

std::int64_t count_sequences(const Tensor& tensor, const SequenceArguments& args,
                             const char* starts_name);

/// `hint` guesses the longest sequence; zero for no guess.
Sequences read_sequences(const SequenceArguments& args, std::int64_t batch, std::int64_t rows,
                         bool packed, std::int64_t hint);

/// The rows that a page table can address in `cache` for each sequence.
std::int64_t paged_rows(const Tensor& table, const Tensor& cache, std::int64_t batch);

}  // namespace kops::ops
