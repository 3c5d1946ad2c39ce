#include "calls/attention.hpp"

#include <cmath>
#include <utility>

#include "calls/attention_reference.hpp"

namespace kops_test {
namespace {

/// One more than the longest sequence needs, so that every sequence has an unused page.
std::int64_t pages_per_sequence(const Sequences& keys) {
  return (keys.longest() + keys.rows - 1) / keys.rows + 1;
}

Shape token_shape(const Sequences& sequences, std::int64_t heads, std::int64_t channels) {
  if (sequences.form == Sequences::kPacked) return {sequences.rows, heads, channels};
  const std::int64_t pages =
      sequences.form == Sequences::kPaged ? pages_per_sequence(sequences) : 1;
  return {sequences.count * pages, sequences.rows, heads, channels};
}

void make_indices(Device device, const AttentionSpec& spec, AttentionTensors& tensors) {
  const auto indices = [&](const std::optional<Shape>& values) {
    return values ? Array::indices(device, spec.index_type, *values, spec.index_layout) : Array();
  };
  const Sequences& keys = spec.key_sequences();
  tensors.q_starts = indices(spec.queries.starts);
  tensors.q_lens = indices(spec.queries.lens);
  if (spec.keys || keys.form != Sequences::kPacked) {
    tensors.k_starts = indices(keys.starts);
    tensors.k_lens = indices(keys.lens);
  }
  if (keys.form == Sequences::kPaged) {
    const Shape shape{keys.count, pages_per_sequence(keys)};
    const Shape pages = shuffled(count_of(shape));
    tensors.page_table = Array::input(device, spec.index_type, shape, spec.index_layout);
    tensors.page_table.fill([&](std::int64_t i) { return static_cast<double>(pages[i]); });
  }
}

void make_qkv(Device device, const AttentionSpec& spec, Random& seeds, AttentionTensors& tensors) {
  const std::int64_t kv_heads = spec.kv_heads.value_or(spec.heads);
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
  tensors.v = make(keys, kv_heads, spec.value_size.value_or(spec.head_size), spec.v_layout);
}

void fill_unused_rows(const Array& tokens, const TokenRows& used_rows, double value) {
  const Shape& shape = tokens.shape();
  std::vector<bool> used(count_of({shape.begin(), shape.end() - 2}));
  for (const Shape& sequence : used_rows) {
    for (const std::int64_t row : sequence) {
      used[row] = true;
    }
  }
  const std::int64_t entry_rows = shape.end()[-3];
  for (std::int64_t row = 0; row < std::ssize(used); ++row) {
    if (used[row]) continue;
    const Array entry = shape.size() == 4 ? tokens.slice(0, row / entry_rows, 1) : tokens;
    entry.slice(-3, row % entry_rows, 1).fill(value);
  }
}

AttentionTensors make_tensors(Device device, const AttentionSpec& spec) {
  Random seeds(spec.seed);
  AttentionTensors tensors;
  make_indices(device, spec, tensors);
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

  const Sequences& queries = spec.queries;
  tensors.out = Array::output(
      device, spec.type, token_shape(queries, spec.heads, spec.value_size.value_or(spec.head_size)),
      spec.out_layout);
  if (spec.lse) {
    Shape shape{spec.heads, queries.rows};
    if (queries.form != Sequences::kPacked) shape.insert(shape.begin(), queries.count);
    tensors.lse = Array::output(device, spec.type == Type::f64 ? Type::f64 : Type::f32, shape,
                                spec.lse_layout);
  }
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
  return opts;
}

void mention_options(const AttentionSpec& spec, Call& call) {
  if (spec.queries.starts || spec.queries.lens) call.label += " q:" + spec.queries.description();
  if (spec.keys && (spec.keys->starts || spec.keys->lens)) {
    call.label += " k:" + spec.keys->description();
  }
  if (spec.causal) call.label += " causal";
  call.mention("scale", spec.scale);
  call.mention("left", spec.window_left);
  call.mention("right", spec.window_right);
  call.mention("q_position", spec.q_position);
  if (spec.softcap != 0) call.mention("softcap", spec.softcap);
  if (spec.max_q_len != 0) call.mention("max_q_len", spec.max_q_len);
  if (spec.max_k_len != 0) call.mention("max_k_len", spec.max_k_len);
}

}  // namespace

Call prepare(Device device, const AttentionSpec& spec) {
  const AttentionTensors tensors = make_tensors(device, spec);
  if (spec.edit) spec.edit(tensors);

  Call call{.device = device, .label = "attention", .fast_kernel = spec.fast ? "sm90_wgmma" : ""};
  call.add_input("q", tensors.q);
  call.add_input("k", tensors.k);
  call.add_input("v", tensors.v);
  call.add_input("bias", tensors.bias);
  call.add_input("mask", tensors.mask);
  call.add_input("alibi", tensors.alibi_slopes);
  call.add_input("sinks", tensors.sinks);
  call.add_input("pages", tensors.page_table);
  for (const Array& index : {tensors.q_starts, tensors.q_lens, tensors.k_starts, tensors.k_lens}) {
    if (index) call.inputs.push_back(index);
  }
  AttentionResults expected = attention_reference(spec, tensors);
  call.add_output("out", tensors.out, std::move(expected.out));
  call.add_output("lse", tensors.lse, std::move(expected.lse));
  mention_options(spec, call);

  call.invoke = [tensors, opts = make_options(spec, tensors)](const kops_exec* exec) {
    return kops_attention(tensors.q.tensor(), tensors.k.tensor(), tensors.v.tensor(),
                          tensors.out.tensor(), tensors.lse.tensor(), &opts, exec);
  };
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
