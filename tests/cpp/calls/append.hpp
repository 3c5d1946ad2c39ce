#pragma once

#include "calls/tokens.hpp"
#include "support/call.hpp"

namespace kops_test {

struct AppendTensors {
  Array k, v, cache_lens, starts, lens, page_table;
  Array k_cache, v_cache;
};

/// The caches are just long enough for the sequence that ends last.
struct AppendSpec {
  Type type = Type::f16;
  /// The new rows.
  Sequences rows;
  Shape cache_lens;
  /// By default the caches are contiguous.
  std::optional<std::int64_t> page_size;
  std::int64_t heads = 2;
  std::int64_t head_size = 64;
  std::optional<std::int64_t> value_size;
  Layout rows_layout, cache_layout, index_layout;
  Type index_type = Type::i32;
  /// Changes the inputs' values before the reference sees them. That leaves out any row whose
  /// position or page is out of range.
  std::function<void(const AppendTensors&)> edit;
  std::uint64_t seed = 0;
};

kops_status append(const AppendTensors& tensors, const kops_exec* exec);

Call prepare(Device device, const AppendSpec& spec);

}  // namespace kops_test
