#include "calls/random_attention.hpp"

namespace kops_test {
namespace {

Sequences random_sequences(Random& random, std::int64_t count, Paging paging) {
  const std::int64_t rows = random.between(1, random.pick({10, 150, 400}));
  const Shape lens = ragged_lengths(count, rows, random.bits());
  switch (random.between(0, paging == Paging::allowed ? 5 : 4)) {
    case 0: return batched(count, rows);
    case 1: return right_padded(rows, lens);
    case 2: return left_padded(rows, lens);
    case 3: return packed(lens, random.between(0, 2));
    case 4: return scattered(lens);
    default: return paged(random.between(1, 40), lens);
  }
}

/// The shape of the scores, with some axes broadcast.
Shape random_score_shape(Random& random, const AttentionSpec& spec) {
  const auto extent = [](const Sequences& side) {
    return side.form == Sequences::kBatched ? side.rows : std::max<std::int64_t>(side.longest(), 1);
  };
  Shape shape{spec.queries.count, spec.heads, extent(spec.queries), extent(spec.key_sequences())};
  for (std::int64_t& axis : shape) {
    if (random.one_in(4)) axis = 1;
  }
  shape.erase(shape.begin(), shape.begin() + random.between(0, 2));
  return shape;
}

}  // namespace

Layout random_aligned_layout(Random& random) {
  return random.pick({Layout{}, kHeadsFirst, Layout{.padding = 8}, Layout{.offset = 8}});
}

AttentionSpec random_fast_attention(Random& random) {
  const std::int64_t count = random.between(1, 3);
  AttentionSpec spec{.type = random.pick(kHalfTypes),
                     .queries = random_sequences(random, count, Paging::never),
                     .seed = random.bits()};
  if (random.one_in(2)) spec.keys = random_sequences(random, count, Paging::never);
  spec.kv_heads = random.between(1, 2);
  spec.heads = *spec.kv_heads * random.between(1, 2);
  spec.head_size = random.pick({8, 32, 64, 64, 80, 96, 128, 128, 160, 192, 256});
  spec.causal = random.one_in(2);
  if (random.one_in(3)) spec.window_left = random.between(0, 200);
  if (random.one_in(3) && !spec.causal) spec.window_right = random.between(0, 200);
  if (random.one_in(4)) spec.q_position = random.between(-100, 200);
  if (random.one_in(3)) spec.alibi_slopes = Operand{{spec.heads}};
  if (random.one_in(4)) spec.sinks = Operand{{spec.heads}};
  spec.lse = !random.one_in(4);
  spec.index_type = random.pick({Type::i32, Type::i64});
  for (Layout* layout : {&spec.q_layout, &spec.k_layout, &spec.v_layout, &spec.out_layout}) {
    *layout = random_aligned_layout(random);
  }
  return spec;
}

AttentionSpec random_tensor_core_attention(Random& random, Paging paging) {
  AttentionSpec spec = random_fast_attention(random);
  if (!random.one_in(4)) spec.keys = random_sequences(random, spec.queries.count, paging);
  if (random.one_in(4)) spec.value_size = 8 * random.between(1, 32);
  if (random.one_in(4)) spec.scale = random.uniform(-0.2, 0.3);
  if (random.one_in(3)) spec.softcap = random.uniform(1, 20);
  if (random.one_in(3)) {
    spec.bias = Operand{random_score_shape(random, spec)};
    if (random.one_in(3)) spec.bias->type = Type::f32;
  }
  if (random.one_in(3)) spec.mask = Operand{random_score_shape(random, spec)};
  if (random.one_in(3)) {
    spec.dropout = random.uniform(0.05, 0.6);
    spec.dropout_seed = random.bits() >> 12;
    spec.seed_in_tensor = random.one_in(2);
  }
  return spec;
}

AttentionSpec random_attention(Random& random, Paging paging) {
  AttentionSpec spec = random_tensor_core_attention(random, paging);
  spec.type = random.pick(kFloatTypes);
  spec.head_size = random.between(1, 40);
  if (spec.value_size) spec.value_size = random.between(1, 40);
  if (spec.bias) spec.bias->layout = random.pick(kOutputLayouts);
  for (Layout* layout : {&spec.k_layout, &spec.out_layout, &spec.lse_layout}) {
    *layout = random.pick(kOutputLayouts);
  }
  return spec;
}

AttentionSpec with_random_pattern(AttentionSpec spec, Random& random) {
  const std::int64_t block_size = random.pick({16, 16, 16, 32, 32, 64, 128});
  Shape grid = covering_grid(spec, block_size);
  // Only packed and paged sequences may have blocks to spare.
  if (spec.queries.form != Sequences::kBatched) grid[0] += random.between(0, 2);
  if (spec.key_sequences().form != Sequences::kBatched) grid[1] += random.between(0, 2);
  if (random.one_in(2)) grid.insert(grid.begin(), spec.heads);
  const double density = random.pick({0.15, 0.5, 0.9});
  spec.pattern = random_pattern(block_size, grid, density, random.bits());
  return spec;
}

BackwardSpec random_backward(const AttentionSpec& forward, Random& random,
                             const std::function<Layout(Random&)>& random_layout) {
  BackwardSpec spec{
      .forward = forward, .dlse = random.one_in(3), .optional_gradients = !random.one_in(4)};
  if (random.one_in(3)) spec.dbias_type = Type::f32;
  for (Layout* layout : {&spec.dout_layout, &spec.dq_layout, &spec.dk_layout, &spec.dv_layout}) {
    *layout = random_layout(random);
  }
  return spec;
}

}  // namespace kops_test
