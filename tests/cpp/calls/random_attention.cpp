#include "calls/random_specs.hpp"

namespace kops_test {
namespace {

enum class Pass : std::uint8_t { forward, backward };

std::int64_t random_head_size(Draw& draw) {
  if (draw.odd()) return draw.extent(draw.between(1, draw.pick({40, 40, 300})));
  return draw.one_in(3) ? 8 * draw.between(1, 32) : draw.pick({16, 32, 64, 64, 64, 96, 128, 128});
}

std::int64_t random_page_size(Draw& draw) {
  return draw.one_in(2) ? draw.pick({16, 16, 32, 64}) : draw.between(1, 40);
}

Sequences random_pages(Draw& draw, std::int64_t count, std::int64_t rows) {
  const Shape lens = ragged_lengths(count, rows, draw.bits());
  Sequences keys = paged(random_page_size(draw), lens);
  if (draw.one_in(5)) keys.starts = ragged_lengths(count, 40, draw.bits());
  return keys;
}

/// Decoding, self-attention, or two sides that have nothing to do with each other.
void draw_shapes(Draw& draw, Pass pass, AttentionSpec& spec) {
  spec.head_size = random_head_size(draw);
  if (draw.one_in(5)) spec.value_size = random_head_size(draw);
  const bool decoding = draw.one_in(pass == Pass::forward ? 3 : 10);
  const bool one_side = !decoding && draw.one_in(2);

  const std::int64_t channels = spec.head_size + spec.value_channels();
  const std::int64_t passes = pass == Pass::forward ? 1 : 2;
  const auto nanoseconds = [=](const Shape& s) {
    const std::int64_t queries = s[2] * s[3];
    const std::int64_t keys = one_side ? s[3] : s[4];
    return passes * s[0] * s[1] *
           (queries * keys * (channels + 100) / 4 + 30 * (queries + keys) * channels);
  };
  const Shape largest{draw.pick({1, 3, 8}), draw.pick({1, 2, 4}),
                      draw.pick({1, 2, decoding ? 16 : 4}), decoding ? draw.pick({1, 1, 8}) : 700,
                      decoding ? 5000 : 1000};
  const Shape sizes = draw.sizes(largest, nanoseconds);

  const std::int64_t count = draw.extent(sizes[0]);
  spec.kv_heads = sizes[1];
  spec.heads = sizes[1] * sizes[2];
  spec.queries = decoding && !draw.one_in(4) ? batched(count, sizes[3])
                                             : draw.sequences(count, draw.extent(sizes[3]));
  if (one_side) return;
  spec.keys = pass == Pass::forward && draw.one_in(decoding ? 2 : 6)
                  ? random_pages(draw, count, sizes[4])
                  : draw.sequences(count, draw.extent(sizes[4]));
}

std::int64_t score_extent(const Sequences& side) {
  return side.form == Sequences::kBatched ? side.rows : std::max<std::int64_t>(side.longest(), 1);
}

/// The options that cost the fast kernels least.
void draw_positions(Draw& draw, AttentionSpec& spec) {
  const std::int64_t queries = score_extent(spec.queries);
  const std::int64_t keys = score_extent(spec.key_sequences());
  spec.causal = draw.one_in(2);
  if (draw.one_in(4)) spec.window_left = draw.between(0, keys);
  if (draw.one_in(4) && !spec.causal) spec.window_right = draw.between(0, keys);
  if (draw.one_in(5)) spec.q_position = draw.between(-queries, keys);
  if (draw.one_in(4)) {
    spec.alibi_slopes = Operand{draw.pick({Shape{spec.heads}, {spec.queries.count, spec.heads}}),
                                draw.pick(kFloatTypes), draw.input_layout()};
  }
  if (draw.one_in(4))
    spec.sinks = Operand{{spec.heads}, draw.pick(kFloatTypes), draw.input_layout()};
  // Hints that are right, too small or too large.
  if (draw.one_in(3)) spec.max_q_len = draw.pick({queries, queries / 4, 3 * queries});
  if (draw.one_in(3)) spec.max_k_len = draw.pick({keys, keys / 4, 3 * keys});
}

void draw_score_terms(Draw& draw, AttentionSpec& spec) {
  const Shape scores{spec.queries.count, spec.heads, score_extent(spec.queries),
                     score_extent(spec.key_sequences())};
  if (draw.one_in(3)) spec.scale = draw.uniform(-0.2, 0.3);
  if (draw.one_in(3)) spec.softcap = draw.uniform(1, 20);
  spec.bias = draw.bias(scores, spec.type);
  spec.mask = draw.mask(scores);
  if (draw.one_in(3)) {
    spec.edit = [seed = draw.bits()](const AttentionTensors& given) {
      hide_some(given.bias, seed);
    };
  }
  if (draw.one_in(3)) {
    spec.dropout = draw.uniform(0.05, 0.6);
    spec.seed_in_tensor = draw.one_in(2);
    spec.dropout_seed = draw.bits() >> (spec.seed_in_tensor ? 12 : 0);
  }
}

/// Whether the queries, keys and values could be slices of one tensor.
bool can_fuse(const AttentionSpec& spec) {
  return !spec.keys && !spec.value_size && spec.queries.count * spec.queries.rows > 0;
}

AttentionSpec random_forward(Draw& draw, Pass pass) {
  AttentionSpec spec{.type = draw.tensor_core_type(),
                     .lse = !draw.one_in(4),
                     .out_layout = draw.output_layout(),
                     .lse_layout = draw.output_layout(),
                     .index_layout = draw.output_layout(),
                     .index_type = draw.pick({Type::i32, Type::i64}),
                     .seed = draw.bits()};
  draw_shapes(draw, pass, spec);
  draw_positions(draw, spec);
  if (draw.one_in(2)) draw_score_terms(draw, spec);
  spec.fused_qkv = can_fuse(spec) && draw.one_in(4);
  spec.q_layout = draw.token_layout(spec.queries);
  spec.k_layout = draw.token_layout(spec.key_sequences());
  spec.v_layout = draw.token_layout(spec.key_sequences());
  return spec;
}

AttentionSpec with_pattern(Draw& draw, AttentionSpec spec) {
  const std::int64_t block_size = draw.block_size();
  Shape grid = covering_grid(spec, block_size);
  // Only packed and paged sequences may have blocks to spare.
  if (spec.queries.form != Sequences::kBatched) grid[0] += draw.between(0, 2);
  if (spec.key_sequences().form != Sequences::kBatched) grid[1] += draw.between(0, 2);
  spec.pattern = draw.pattern(block_size, spec.heads, grid);
  return spec;
}

BackwardSpec random_backward(Draw& draw, const AttentionSpec& forward) {
  BackwardSpec spec{.forward = forward,
                    .dlse = draw.one_in(3),
                    .optional_gradients = !draw.one_in(4),
                    .dout_layout = draw.token_layout(forward.queries),
                    .dlse_layout = draw.output_layout(),
                    .dq_layout = draw.output_layout(),
                    .dk_layout = draw.output_layout(),
                    .dv_layout = draw.output_layout(),
                    .dbias_layout = draw.output_layout(),
                    .fused_gradients = can_fuse(forward) && draw.one_in(4),
                    .after_library_forward = draw.one_in(3)};
  if (draw.one_in(3)) spec.dbias_type = Type::f32;
  return spec;
}

}  // namespace

AttentionSpec random_attention(Draw& draw) {
  return random_forward(draw, Pass::forward);
}

BackwardSpec random_attention_backward(Draw& draw) {
  return random_backward(draw, random_forward(draw, Pass::backward));
}

AttentionSpec random_sparse_attention(Draw& draw) {
  return with_pattern(draw, random_forward(draw, Pass::forward));
}

BackwardSpec random_sparse_attention_backward(Draw& draw) {
  return random_backward(draw, with_pattern(draw, random_forward(draw, Pass::backward)));
}

MergeSpec random_merge(Draw& draw) {
  const std::int64_t channels = random_head_size(draw);
  const Shape sizes =
      draw.sizes({draw.pick({2, 5, KOPS_MAX_MERGE_PARTS}), 4, 300, 8},
                 [=](const Shape& s) { return 150 * count_of(s) * (channels + 4); });
  const Type type = draw.pick(kFloatTypes);
  MergeSpec spec{.shape = {draw.extent(sizes[1]), draw.extent(sizes[2]), sizes[3], channels},
                 .part_types = std::vector(sizes[0], type),
                 .type = type,
                 .lse_type = type == Type::f64 ? Type::f64 : Type::f32,
                 .lse = !draw.one_in(4),
                 .lse_centre = draw.pick({3, 3, -500, 500}) + draw.uniform(-1, 1),
                 .lse_spread = draw.pick({2.0, 2.0, 100.0}),
                 .part_layout = draw.output_layout(),
                 .out_layout = draw.output_layout(),
                 .lse_layout = draw.output_layout(),
                 .seed = draw.bits()};
  if (draw.one_in(3)) spec.shape.erase(spec.shape.begin());
  if (draw.one_in(3)) {
    for (Type& part : spec.part_types) {
      part = draw.pick(kFloatTypes);
    }
  }
  if (draw.one_in(4)) spec.in_place = draw.between(0, sizes[0] - 1);
  return spec;
}

AppendSpec random_append(Draw& draw) {
  AppendSpec spec{.type = draw.pick(kFloatTypes),
                  .head_size = random_head_size(draw),
                  .cache_layout = draw.output_layout(),
                  .index_layout = draw.output_layout(),
                  .index_type = draw.pick({Type::i32, Type::i64}),
                  .seed = draw.bits()};
  if (draw.one_in(4)) spec.value_size = random_head_size(draw);
  if (draw.one_in(2)) spec.page_size = random_page_size(draw);
  const std::int64_t channels = spec.head_size + spec.value_size.value_or(spec.head_size) + 1;
  const Shape sizes = draw.sizes({40, 4, draw.pick({1, 200}), 200}, [&](const Shape& s) {
    return 120 * s[0] * s[1] * (s[2] + s[3] + 2 * spec.page_size.value_or(0)) * channels;
  });
  const std::int64_t count = draw.extent(sizes[0]);
  spec.heads = sizes[1];
  spec.rows = draw.sequences(count, draw.extent(sizes[2]));
  spec.cache_lens = ragged_lengths(count, sizes[3], draw.bits());
  spec.rows_layout = draw.token_layout(spec.rows);
  return spec;
}

}  // namespace kops_test
