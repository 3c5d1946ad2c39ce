// Reads starts, lengths and page numbers on the host, and refuses any that is out of range.
#pragma once

#include <vector>

#include "core/device.hpp"
#include "ops/call.hpp"
#include "ops/sequences.hpp"

namespace kops::ops {

/// Always on the CPU, and on CUDA when the caller asks.
bool should_check_indices(Call& call);

/// Each sequence's rows. `owner` names the tensor that has them.
std::vector<RowRange> checked_ranges(const SequenceArguments& args, const Sequences& side,
                                     const char* owner, std::int64_t batch, const Device& device);

void expect_disjoint(std::vector<RowRange> ranges, const Tensor& starts);

/// Where `ranges` of new rows land in their caches.
std::vector<RowRange> checked_destinations(const Tensor& cache_lens, std::vector<RowRange> ranges,
                                           std::int64_t capacity, const Device& device);

/// Sequences may share the rows that they read, but not those that they write.
enum class PageUse : std::uint8_t { read, write };

/// Only the pages under `ranges` count: the rest of a table may hold anything.
void check_pages(const Tensor& table, const Tensor& cache, const std::vector<RowRange>& ranges,
                 PageUse use, const Device& device);

}  // namespace kops::ops
