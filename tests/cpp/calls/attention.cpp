#include "calls/attention.hpp"

#include <cmath>
#include <utility>

#include "calls/attention_reference.hpp"

namespace kops_test {
namespace {

void make_index_tensors(Device device, const AttentionSpec& spec, AttentionTensors& tensors) {
  const auto indices = [&](const std::optional<Shape>& values) {
    return make_indices(device, spec.index_type, values, spec.index_layout);
  };
  const Sequences& keys = spec.key_sequences();
  tensors.q_starts = indices(spec.queries.starts);
  tensors.q_lens = indices(spec.queries.lens);
  if (spec.keys || keys.form != Sequences::kPacked) {
    tensors.k_starts = indices(keys.starts);
    tensors.k_lens = indices(keys.lens);
  }
  tensors.page_table = make_page_table(device, spec.index_type, keys, spec.index_layout);
}

void make_qkv(Device device, const AttentionSpec& spec, Random& seeds, AttentionTensors& tensors) {
  const std::int64_t kv_heads = spec.key_heads();
  const auto make = [&](const Sequences& side, std::int64_t heads, std::int64_t channels,
                        const Layout& layout) {
    return Array::input(device, spec.type, token_shape(side, heads, channels), layout,
                        seeds.bits());
  };
  if (spec.fused_qkv) {
    const Array qkv = make(spec.queries, spec.heads + 2 * kv_heads, spec.head_size, spec.q_layout);
    tensors.q = qkv.slice(-2, 0, spec.heads);
    tensors.k = qkv.slice(-2, spec.heads, kv_heads);
    tensors.v = qkv.slice(-2, spec.heads + kv_heads, kv_heads);
    return;
  }
  const Sequences& keys = spec.key_sequences();
  tensors.q = make(spec.queries, spec.heads, spec.head_size, spec.q_layout);
  tensors.k = make(keys, kv_heads, spec.head_size, spec.k_layout);
  tensors.v = make(keys, kv_heads, spec.value_channels(), spec.v_layout);
}

/// Whether a key head serves so few query rows that the decode kernel may be preferred.
bool has_few_queries(const AttentionSpec& spec) {
  constexpr std::int64_t kFewRows = 64;
  const Sequences& queries = spec.queries;
  const std::int64_t entries = queries.form == Sequences::kPacked ? 1 : queries.count;
  return entries * queries.rows * spec.heads <= kFewRows * queries.count * spec.key_heads();
}

bool suits_tensor_cores(const Array& rows) {
  const std::int64_t channels = rows.shape().back();
  if (size_of(rows.type()) != 2 || rows.count() == 0 || rows.origin() % 16 != 0) return false;
  if (channels % 8 != 0 || channels > 256 || rows.strides().back() != 1) return false;
  for (std::size_t axis = 0; axis + 1 < rows.shape().size(); ++axis) {
    const std::int64_t stride = rows.strides()[axis];
    if (rows.shape()[axis] > 1 && (stride <= 0 || stride % 8 != 0)) return false;
  }
  return true;
}

}  // namespace

Shape covering_grid(const AttentionSpec& spec, std::int64_t block_size) {
  const auto blocks = [=](const Sequences& side) {
    const std::int64_t rows = side.form == Sequences::kBatched ? side.rows : side.longest();
    return (rows + block_size - 1) / block_size;
  };
  return {blocks(spec.queries), blocks(spec.key_sequences())};
}

AttentionTensors make_tensors(Device device, const AttentionSpec& spec) {
  Random seeds(spec.seed);
  AttentionTensors tensors;
  make_index_tensors(device, spec, tensors);
  make_qkv(device, spec, seeds, tensors);
  const TokenRows key_rows = locate_tokens(spec.key_sequences(), tensors.page_table);
  fill_unused_rows(tensors.q, locate_tokens(spec.queries, {}), spec.unused_value);
  fill_unused_rows(tensors.k, key_rows, spec.unused_value);
  fill_unused_rows(tensors.v, key_rows, spec.unused_value);

  tensors.bias = make_operand(device, spec.bias, spec.type, seeds.bits());
  tensors.mask = make_operand(device, spec.mask, Type::boolean, seeds.bits());
  tensors.sinks = make_operand(device, spec.sinks, Type::f32, seeds.bits());
  if (tensors.sinks) {
    // Large enough to hold a visible share of the denominator.
    tensors.sinks.fill([&](std::int64_t h) { return Random(spec.seed, h).uniform(2, 8); });
  }
  tensors.alibi_slopes = make_operand(device, spec.alibi_slopes, Type::f32, seeds.bits());
  if (tensors.alibi_slopes) {
    // The range that models use, in an order that gives even two heads a steep and a gentle slope.
    tensors.alibi_slopes.fill([](std::int64_t i) { return std::exp2(-0.5 * (1 + i * 11 % 16)); });
  }

  if (spec.seed_in_tensor) {
    tensors.seed =
        Array::indices(device, Type::i64, {static_cast<std::int64_t>(spec.dropout_seed)});
  }

  const Shape shape = token_shape(spec.queries, spec.heads, spec.value_channels());
  tensors.out = Array::output(device, spec.type, shape, spec.out_layout);
  if (spec.lse) {
    tensors.lse = Array::output(device, spec.type == Type::f64 ? Type::f64 : Type::f32,
                                lse_shape(shape), spec.lse_layout);
  }
  if (spec.pattern) tensors.layout = create_layout(*spec.pattern);
  if (spec.edit) spec.edit(tensors);
  return tensors;
}

kops_attention_opts make_options(const AttentionSpec& spec, const AttentionTensors& tensors) {
  kops_attention_opts opts = KOPS_ATTENTION_OPTS_INIT;
  opts.scale = to_option(spec.scale);
  opts.softcap = spec.softcap;
  opts.causal = spec.causal;
  opts.window_left = to_option(spec.window_left);
  opts.window_right = to_option(spec.window_right);
  opts.q_position = to_option(spec.q_position);
  opts.bias = tensors.bias.tensor();
  opts.mask = tensors.mask.tensor();
  opts.alibi_slopes = tensors.alibi_slopes.tensor();
  opts.sinks = tensors.sinks.tensor();
  opts.q_starts = tensors.q_starts.tensor();
  opts.q_lens = tensors.q_lens.tensor();
  opts.k_starts = tensors.k_starts.tensor();
  opts.k_lens = tensors.k_lens.tensor();
  opts.page_table = tensors.page_table.tensor();
  opts.max_q_len = spec.max_q_len;
  opts.max_k_len = spec.max_k_len;
  opts.dropout = spec.dropout;
  opts.seed = spec.seed_in_tensor ? ~spec.dropout_seed : spec.dropout_seed;
  opts.seed_tensor = tensors.seed.tensor();
  opts.layout = tensors.layout.get();
  return opts;
}

void add_inputs(const AttentionSpec& spec, const AttentionTensors& tensors, Call& call) {
  call.add_input("q", tensors.q);
  call.add_input("k", tensors.k);
  call.add_input("v", tensors.v);
  call.add_input("bias", tensors.bias);
  call.add_input("mask", tensors.mask);
  call.add_input("alibi", tensors.alibi_slopes);
  call.add_input("sinks", tensors.sinks);
  call.add_input("pages", tensors.page_table);
  call.add_input("seed", tensors.seed);
  for (const Array& index : {tensors.q_starts, tensors.q_lens, tensors.k_starts, tensors.k_lens}) {
    if (index) call.inputs.push_back(index);
  }

  if (spec.queries.starts || spec.queries.lens) call.label += " q:" + spec.queries.description();
  if (spec.keys && (spec.keys->starts || spec.keys->lens)) {
    call.label += " k:" + spec.keys->description();
  }
  if (spec.pattern) call.label += spec.pattern->description();
  if (spec.causal) call.label += " causal";
  call.mention("scale", spec.scale);
  call.mention("left", spec.window_left);
  call.mention("right", spec.window_right);
  call.mention("q_position", spec.q_position);
  if (spec.softcap != 0) call.mention("softcap", spec.softcap);
  if (spec.dropout != 0) call.mention("dropout", spec.dropout);
  if (spec.max_q_len != 0) call.mention("max_q_len", spec.max_q_len);
  if (spec.max_k_len != 0) call.mention("max_k_len", spec.max_k_len);
}

void require_tensor_cores(const AttentionSpec& spec, const std::vector<Array>& rows, Call& call) {
  const auto aligned = [](const Array& array) {
    return array.origin() % size_of(array.type()) == 0;
  };
  if (spec.fast) call.fast_kernel = spec.pattern ? "sm90_gather" : "sm90_wgmma";
  if (spec.softcap > 0x1p30) return;
  if (spec.pattern && spec.pattern->rows() * spec.pattern->columns() == 0) return;
  if (spec.queries.count == 0) return;  // there is nothing to multiply
  if (!std::ranges::all_of(rows, suits_tensor_cores)) return;
  if (!std::ranges::all_of(call.inputs, aligned)) return;
  if (!std::ranges::all_of(call.outputs, aligned, &Expectation::output)) return;
  constexpr std::int64_t kWidestGather = 128;
  if (!spec.pattern) {
    call.tensor_core_kernel = "sm80_mma";
  } else if (std::max(spec.head_size, spec.value_channels()) <= kWidestGather) {
    call.tensor_core_kernel = "sm80_gather";
  }
}

Call prepare(Device device, const AttentionSpec& spec, const AttentionTensors& tensors) {
  Call call{.device = device, .label = "attention"};
  if (has_few_queries(spec)) call.other_fast_kernels = {"sm80_decode", "sm80_split"};
  add_inputs(spec, tensors, call);
  AttentionResults expected = attention_reference(spec, tensors);
  call.add_output("out", tensors.out, std::move(expected.out));
  call.add_output("lse", tensors.lse, std::move(expected.lse));
  require_tensor_cores(spec, {tensors.q, tensors.k, tensors.v, tensors.out}, call);

  call.invoke = [tensors, opts = make_options(spec, tensors)](const kops_exec* exec) {
    return kops_attention(tensors.q.tensor(), tensors.k.tensor(), tensors.v.tensor(),
                          tensors.out.tensor(), tensors.lse.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

Call prepare(Device device, const AttentionSpec& spec) {
  return prepare(device, spec, make_tensors(device, spec));
}

}  // namespace kops_test
