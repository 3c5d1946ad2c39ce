// Attention in every batch form, its backward pass, the merge and the append.
#include <numeric>

#include "calls.hpp"

namespace kops_fuzz {
namespace {

/// Only a wild call has more sequences than this, and their indices are left arbitrary.
constexpr std::int64_t kMaxListed = 16;

DLTensor* draw_indices(Arguments& args, const Shape& shape, const Shape& values) {
  return args.integers(shape, args.choices.pick({kI32, kI64}), values);
}

/// The query side or the key side: batched, with or without padding, or packed.
struct Side {
  std::int64_t batch, rows;
  bool packed;
  DLTensor* starts = nullptr;
  DLTensor* lens = nullptr;

  Side(Arguments& args, std::int64_t sequences, std::int64_t all_rows, bool is_packed)
      : batch(sequences), rows(all_rows), packed(is_packed) {
    const bool has_starts = packed || args.choices.one_in(4);
    const bool has_lens = args.choices.one_in(3);
    Shape start_values, len_values;
    std::int64_t end = 0;
    for (std::int64_t b = 0; b < std::min(batch, kMaxListed) && (has_starts || has_lens); ++b) {
      std::int64_t start = packed ? end : 0;
      if (has_starts && (has_lens || !packed)) start += args.choices.up_to((rows - start) / 2);
      end = rows - args.choices.up_to(rows - start);
      start_values.push_back(start);
      len_values.push_back(end - start);
    }
    start_values.push_back(end);
    const std::int64_t offsets = packed && !has_lens ? batch + 1 : batch;
    if (has_starts) starts = draw_indices(args, {offsets}, start_values);
    if (has_lens) lens = draw_indices(args, {batch}, len_values);
  }

  [[nodiscard]] Shape shape(std::int64_t heads, std::int64_t size) const {
    return packed ? Shape{rows, heads, size} : Shape{batch, rows, heads, size};
  }

  [[nodiscard]] Shape lse_shape(std::int64_t heads) const {
    return packed ? Shape{heads, rows} : Shape{batch, heads, rows};
  }
};

/// A cache in which no two sequences share a page.
struct Pages {
  std::int64_t size, slots, count;
  DLTensor* table;

  Pages(Arguments& args, std::int64_t batch, std::int64_t rows)
      : size(std::max<std::int64_t>(args.length(), 1)),
        slots(rows / size + 1),
        count(times(batch, slots)) {
    Shape numbers(std::clamp<std::int64_t>(count, 0, 1 << 16));
    std::iota(numbers.rbegin(), numbers.rend(), 0);
    table = draw_indices(args, {batch, slots}, numbers);
  }
};

Shape shape_of(const DLTensor* tensor) {
  if (tensor->ndim < 0 || tensor->shape == nullptr) return {};
  return {tensor->shape, tensor->shape + tensor->ndim};
}

DLDataType lse_type(DLDataType type) {
  return type.bits == 64 ? kF64 : kF32;
}

/// What the forward and the backward pass have in common.
struct Attention {
  DLDataType type;
  std::int64_t batch, kv_heads, heads, head_size, value_size;
  Side queries, keys;
  Shape q_shape, k_shape, v_shape, out_shape;
  DLTensor *q, *k, *v;
  kops_attention_opts fields{};

  Attention(Arguments& args, bool may_page)
      : type(draw_float(args)),
        batch(args.count()),
        kv_heads(args.count()),
        heads(times(kv_heads, args.count())),
        head_size(args.length()),
        value_size(args.choices.one_in(4) ? args.length() : head_size),
        queries{args, batch, args.length(), args.choices.one_in(3)},
        keys{args, batch, args.length(), args.choices.one_in(3)},
        q_shape(queries.shape(heads, head_size)),
        k_shape(keys.shape(kv_heads, head_size)),
        out_shape(queries.shape(heads, value_size)) {
    fields.q_starts = queries.starts;
    fields.q_lens = queries.lens;
    fields.k_starts = keys.starts;
    fields.k_lens = keys.lens;
    if (keys.packed && queries.packed && keys.rows >= queries.rows && args.choices.coin()) {
      fields.k_starts = fields.k_lens = nullptr;
    } else if (keys.lens != nullptr && args.choices.coin() && (may_page || args.flaw())) {
      const Pages pages(args, batch, keys.rows);
      fields.page_table = pages.table;
      k_shape = {pages.count, pages.size, kv_heads, head_size};
    }
    v_shape = k_shape;
    v_shape.back() = value_size;
    q = args.input(q_shape, type);
    k = args.input(k_shape, type);
    v = args.input(v_shape, type);
    draw_scores(args);
    draw_visibility(args);
  }

  void draw_scores(Arguments& args) {
    Choices& choices = args.choices;
    fields.scale = draw_factor(args);
    fields.softcap = args.real(choices.pick({0.0, 0.0, 0.0, 30.0}));
    fields.bias = draw_bias(args, {batch, heads, queries.rows, keys.rows}, type);
    if (choices.one_in(4)) {
      const Shape shape = choices.coin() ? Shape{batch, heads} : Shape{heads};
      fields.alibi_slopes = args.input(shape, draw_float(args));
    }
    if (choices.one_in(4)) fields.sinks = args.input({heads}, draw_float(args));
    fields.dropout = args.real(choices.pick({0.0, 0.0, 0.0, 0.25, 1 - 0x1p-53}));
    fields.seed = choices.any_integer();
    if (choices.one_in(8)) fields.seed_tensor = args.input({1}, kI64);
  }

  void draw_visibility(Arguments& args) {
    Choices& choices = args.choices;
    const auto distance = [&] { return choices.one_in(8) ? choices.huge() : choices.byte(); };
    fields.causal = choices.coin();
    fields.window_left = {args.integer(distance()), choices.one_in(4)};
    fields.window_right = {args.integer(distance()), choices.one_in(4)};
    const std::int64_t position = std::min(distance(), std::int64_t{1} << 58);
    fields.q_position = {args.integer(position * choices.pick({1, -1})), choices.one_in(4)};
    fields.mask = draw_mask(args, {batch, heads, queries.rows, keys.rows});
    fields.max_q_len = choices.any_integer();
    fields.max_k_len = choices.any_integer();
    if (choices.one_in(4)) {
      const std::int64_t block = draw_block_size(args);
      const auto planned_heads = choices.coin() ? std::optional(heads) : std::nullopt;
      fields.layout = draw_layout(args, planned_heads, (queries.rows + block - 1) / block,
                                  (keys.rows + block - 1) / block, block);
    }
  }
};

}  // namespace

Call draw_attention(Arguments& args) {
  const Attention call(args, true);
  DLTensor* out = args.output(call.out_shape, call.type);
  DLTensor* lse = args.choices.coin()
                      ? args.output(call.queries.lse_shape(call.heads), lse_type(call.type))
                      : nullptr;
  const auto* opts = draw_options(args, call.fields);
  return {"kops_attention", [=](const kops_exec* exec) {
            return kops_attention(call.q, call.k, call.v, out, lse, opts, exec);
          }};
}

Call draw_attention_backward(Arguments& args) {
  const Attention call(args, false);
  const Shape lse_shape = call.queries.lse_shape(call.heads);
  const auto gradient_of = [&](const DLTensor* term) {
    return term != nullptr && args.choices.coin() ? args.output(shape_of(term), term->dtype)
                                                  : nullptr;
  };
  DLTensor* dout = args.input(call.out_shape, call.type);
  DLTensor* out = args.input(call.out_shape, call.type);
  DLTensor* lse = args.input(lse_shape, lse_type(call.type));
  DLTensor* dlse = args.choices.one_in(4) ? args.input(lse_shape, lse_type(call.type)) : nullptr;
  DLTensor* dq = args.output(call.q_shape, call.type);
  DLTensor* dk = args.output(call.k_shape, call.type);
  DLTensor* dv = args.output(call.v_shape, call.type);
  DLTensor* dbias = gradient_of(args.flaw() ? lse : call.fields.bias);
  DLTensor* dsinks = gradient_of(args.flaw() ? lse : call.fields.sinks);
  const auto* opts = draw_options(args, call.fields);
  return {"kops_attention_backward", [=](const kops_exec* exec) {
            return kops_attention_backward(dout, call.q, call.k, call.v, out, lse, dlse, dq, dk, dv,
                                           dbias, dsinks, opts, exec);
          }};
}

Call draw_merge_attention(Arguments& args) {
  const Side side{args, args.count(), args.length(), args.choices.coin()};
  const std::int64_t heads = args.count();
  const Shape shape = side.shape(heads, args.length());
  const DLDataType sum_type = args.choices.pick({kF32, kF64});
  std::int64_t parts = args.choices.pick({2, 1, 2, 3, 3, 5, 9, KOPS_MAX_MERGE_PARTS});
  if (args.flaw()) parts = args.choices.pick({0, KOPS_MAX_MERGE_PARTS + 1});

  std::vector<DLTensor*> outs, lses;
  for (std::int64_t part = 0; part < parts; ++part) {
    outs.push_back(args.input(shape, draw_float(args)));
    lses.push_back(args.input(side.lse_shape(heads), sum_type));
  }
  DLTensor* out = args.output_like(parts > 0 ? outs.back() : nullptr, shape, draw_float(args));
  DLTensor* lse = args.choices.coin() ? args.output_like(parts > 0 ? lses.back() : nullptr,
                                                         side.lse_shape(heads), sum_type)
                                      : nullptr;
  DLTensor* const* out_list = args.flaw() ? nullptr : args.memory.copy_of<DLTensor*>(outs);
  DLTensor* const* lse_list = args.flaw() ? nullptr : args.memory.copy_of<DLTensor*>(lses);
  return {"kops_merge_attention", [=](const kops_exec* exec) {
            return kops_merge_attention(out_list, lse_list, parts, out, lse, exec);
          }};
}

Call draw_append_kv(Arguments& args) {
  const DLDataType type = draw_float(args);
  const Side side{args, args.count(), args.length(), args.choices.coin()};
  const std::int64_t heads = args.count(), head_size = args.length(), value_size = args.length();
  const std::int64_t room = args.choices.up_to(40);
  Shape used;
  for (std::int64_t b = 0; b < std::min(side.batch, kMaxListed); ++b) {
    used.push_back(args.choices.up_to(room));
  }

  kops_append_kv_opts fields{.starts = side.starts, .lens = side.lens};
  std::int64_t entries = side.batch, rows = side.rows + room;
  if (args.choices.coin()) {
    const Pages pages(args, side.batch, rows);
    fields.page_table = pages.table;
    entries = pages.count;
    rows = pages.size;
  }
  DLTensor* k = args.input(side.shape(heads, head_size), type);
  DLTensor* v = args.input(side.shape(heads, value_size), type);
  DLTensor* cache_lens = draw_indices(args, {side.batch}, used);
  DLTensor* k_cache = args.output({entries, rows, heads, head_size}, type);
  DLTensor* v_cache = args.output({entries, rows, heads, value_size}, type);
  const auto* opts = draw_options(args, fields);
  return {"kops_append_kv", [=](const kops_exec* exec) {
            return kops_append_kv(k, v, cache_lens, k_cache, v_cache, opts, exec);
          }};
}

}  // namespace kops_fuzz
