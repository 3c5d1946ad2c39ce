#include "calls/append.hpp"

#include <algorithm>

namespace kops_test {
namespace {

AppendTensors make_tensors(Device device, const AppendSpec& spec) {
  Shape ends = spec.cache_lens;
  std::int64_t capacity = spec.rows.form == Sequences::kBatched ? spec.rows.rows : 0;
  for (std::int64_t b = 0; b < spec.rows.count; ++b) {
    ends[b] += spec.rows.range(b).length;
    capacity = std::max(capacity, ends[b]);
  }
  const Sequences cache =
      spec.page_size ? paged(*spec.page_size, ends) : right_padded(capacity, ends);

  Random seeds(spec.seed);
  const auto new_rows = [&](std::int64_t channels) {
    Array rows = Array::input(device, spec.type, token_shape(spec.rows, spec.heads, channels),
                              spec.rows_layout, seeds.bits());
    fill_unused_rows(rows, locate_tokens(spec.rows, {}), kNan);
    return rows;
  };
  const auto old_cache = [&](std::int64_t channels) {
    Array rows = Array::output(device, spec.type, token_shape(cache, spec.heads, channels),
                               spec.cache_layout);
    rows.randomize(seeds.bits());
    return rows;
  };
  const std::int64_t value_size = spec.value_size.value_or(spec.head_size);
  return {
      .k = new_rows(spec.head_size),
      .v = new_rows(value_size),
      .cache_lens = make_indices(device, spec.index_type, spec.cache_lens, spec.index_layout),
      .starts = make_indices(device, spec.index_type, spec.rows.starts, spec.index_layout),
      .lens = make_indices(device, spec.index_type, spec.rows.lens, spec.index_layout),
      .page_table = make_page_table(device, spec.index_type, cache, spec.index_layout),
      .k_cache = old_cache(spec.head_size),
      .v_cache = old_cache(value_size),
  };
}

/// For each new token, its row in the caches, or -1 if it is left out.
TokenRows destinations(const AppendSpec& spec, const AppendTensors& tensors) {
  const std::vector<double> lens = tensors.cache_lens.values();
  const std::vector<double> pages = spec.page_size ? tensors.page_table.values() : lens;
  const std::int64_t entries = tensors.k_cache.shape()[0];
  const std::int64_t entry_rows = tensors.k_cache.shape()[1];
  const std::int64_t slots = spec.page_size ? tensors.page_table.shape()[1] : 1;

  TokenRows rows(spec.rows.count);
  for (std::int64_t b = 0; b < spec.rows.count; ++b) {
    rows[b].assign(spec.rows.range(b).length, -1);
    for (std::int64_t i = 0; i < std::ssize(rows[b]) && lens[b] >= 0; ++i) {
      const std::int64_t position = static_cast<std::int64_t>(lens[b]) + i;
      if (position >= slots * entry_rows) break;
      const std::int64_t entry =
          spec.page_size ? static_cast<std::int64_t>(pages[b * slots + position / entry_rows]) : b;
      if (entry >= 0 && entry < entries) rows[b][i] = entry * entry_rows + position % entry_rows;
    }
  }
  return rows;
}

std::vector<Element> expected_cache(const Array& cache, const TokenRows& to, const Array& source,
                                    const TokenRows& from) {
  const std::vector<double> values = source.values();
  const std::int64_t row_size = cache.shape()[2] * cache.shape()[3];
  std::vector<Element> elements(cache.count(), {.check = Element::kUntouched});
  for (std::size_t b = 0; b < to.size(); ++b) {
    for (std::size_t i = 0; i < to[b].size(); ++i) {
      for (std::int64_t d = 0; d < row_size && to[b][i] >= 0; ++d) {
        elements[to[b][i] * row_size + d] = {.exact = values[from[b][i] * row_size + d]};
      }
    }
  }
  return elements;
}

}  // namespace

kops_status append(const AppendTensors& tensors, const kops_exec* exec) {
  kops_append_kv_opts opts = KOPS_APPEND_KV_OPTS_INIT;
  opts.starts = tensors.starts.tensor();
  opts.lens = tensors.lens.tensor();
  opts.page_table = tensors.page_table.tensor();
  return kops_append_kv(tensors.k.tensor(), tensors.v.tensor(), tensors.cache_lens.tensor(),
                        tensors.k_cache.tensor(), tensors.v_cache.tensor(), &opts, exec);
}

Call prepare(Device device, const AppendSpec& spec) {
  const AppendTensors tensors = make_tensors(device, spec);
  if (spec.edit) spec.edit(tensors);

  Call call{.device = device,
            .label = "append at " + listed(spec.cache_lens) + spec.rows.description(),
            .invoke = [tensors](const kops_exec* exec) { return append(tensors, exec); }};
  call.add_input("k", tensors.k);
  call.add_input("v", tensors.v);
  call.add_input("pages", tensors.page_table);
  for (const Array& index : {tensors.cache_lens, tensors.starts, tensors.lens}) {
    if (index) call.inputs.push_back(index);
  }
  const TokenRows from = locate_tokens(spec.rows, {});
  const TokenRows to = destinations(spec, tensors);
  call.add_output("k_cache", tensors.k_cache, expected_cache(tensors.k_cache, to, tensors.k, from));
  call.add_output("v_cache", tensors.v_cache, expected_cache(tensors.v_cache, to, tensors.v, from));
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
