// Attention with a layout. Unless a test says otherwise, it checks the forward and backward passes.
#include "calls/attention_backward.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

/// Gives each head a random grid of its own.
AttentionSpec irregular(AttentionSpec spec, std::int64_t block_size = 16) {
  const Shape grid = covering_grid(spec, block_size);
  spec.pattern = random_pattern(block_size, {spec.heads, grid[0], grid[1]}, 0.4, spec.seed);
  return spec;
}

AttentionSpec with_global_lines(AttentionSpec spec, std::int64_t block_size = 16) {
  const Shape grid = covering_grid(spec, block_size);
  spec.pattern = global_pattern(block_size, {spec.heads, grid[0], grid[1]});
  return spec;
}

class SparseAttention : public DeviceTest {
 protected:
  static void check_both(const AttentionSpec& spec, bool dlse = false) {
    check(spec);
    check(BackwardSpec{.forward = spec, .dlse = dlse});
  }

  /// With irregular grids: at the two commonest head sizes, and in f32, whose bound is tight enough
  /// to show the smallest missing term.
  static void check_variants(AttentionSpec spec, bool dlse = false) {
    struct Variant {
      Type type;
      int head_size, block_size;
    };
    for (const Variant& variant :
         {Variant{Type::f16, 64, 16}, {Type::bf16, 128, 32}, {Type::f32, 24, 16}}) {
      spec.type = variant.type;
      spec.head_size = variant.head_size;
      if (spec.key_sequences().form == Sequences::kPaged) {
        check(irregular(spec, variant.block_size));
      } else {
        check_both(irregular(spec, variant.block_size), dlse);
      }
    }
  }

  /// The references take seconds on a small CPU, whose kernels have no tiles that more would reach.
  static std::int64_t on_gpu_else(std::int64_t many, std::int64_t few) {
    return on_gpu() ? many : few;
  }
};
KOPS_RUN_ON_EACH_DEVICE(SparseAttention);

TEST_P(SparseAttention, OneBlock) {
  for (const std::int64_t size : kBlockSizes) {
    check_both({.queries = batched(1, size), .heads = 1, .pattern = full_pattern(size, {1, 1})});
  }
}

TEST_P(SparseAttention, EveryBlockSize) {
  for (const std::int64_t size : kBlockSizes) {
    const Pattern pattern = random_pattern(size, small_grid(size, 2));
    for (const auto& [type, head_size] : {std::pair{Type::f16, 64}, {Type::bf16, 128}}) {
      check_both({.type = type,
                  .queries = batched(on_gpu_else(2, 1), pattern.rows() * size),
                  .keys = batched(on_gpu_else(2, 1), pattern.columns() * size),
                  .head_size = head_size,
                  .pattern = pattern,
                  .fast = true});
    }
  }
}

// On the CPU, a block of queries is halved until its parts see the same keys.
TEST_P(SparseAttention, RowsShareBlocksAtEveryScale) {
  const auto nested = [](std::int64_t, std::int64_t row, std::int64_t column) {
    const std::int64_t level = column % 6;
    return (row >> level) % 2 == column / 6 % 2;
  };
  AttentionSpec spec{.queries = batched(1, 301),
                     .heads = 1,
                     .head_size = 8,
                     .pattern = pattern_where(16, {19, 19}, nested)};
  for (const Type type : {Type::f32, Type::bf16}) {
    spec.type = type;
    spec.window_left = spec.window_right = std::nullopt;
    check_both(spec);
    spec.window_left = 150;
    spec.window_right = 141;
    check_both(spec);
  }
}

TEST_P(SparseAttention, EveryTypeAndHeadSize) {
  for (const Type type : kFloatTypes) {
    for (const int head_size : {8, 32, 64, 80, 128, 256}) {
      check_both(irregular({.type = type,
                            .queries = batched(1, 140),
                            .keys = batched(1, 100),
                            .heads = on_gpu_else(2, 1),
                            .head_size = head_size,
                            .causal = type == Type::bf16}));
    }
  }
}

TEST_P(SparseAttention, ValuesOfAnotherSize) {
  for (const auto& [head_size, value_size] : {std::pair{64, 32}, {32, 128}, {192, 128}, {5, 300}}) {
    check_both(irregular(
        {.queries = batched(1, 100), .head_size = head_size, .value_size = value_size}, 32));
  }
}

TEST_P(SparseAttention, RaggedLastBlocks) {
  for (const std::int64_t size : kBlockSizes) {
    for (const auto& [queries, keys] : std::vector<std::pair<std::int64_t, std::int64_t>>{
             {1, 2 * size + 1}, {size + 1, size - 1}, {2 * size - 1, size + 7}}) {
      AttentionSpec spec{.queries = batched(2, queries), .keys = batched(2, keys), .heads = 1};
      spec.pattern = full_pattern(size, covering_grid(spec, size));
      spec.pattern->cells[0] = 0;
      check_both(spec);
    }
  }
}

TEST_P(SparseAttention, AFullLayoutIsDenseAttention) {
  for (const std::int64_t size : {16, 64}) {
    AttentionSpec spec{.queries = batched(1, 270), .heads = 1, .causal = size == 64, .fast = true};
    spec.pattern = full_pattern(size, covering_grid(spec, size));
    check_both(spec);
  }
}

TEST_P(SparseAttention, StridedLayoutsWhoseGroupsAreNotNeighbours) {
  for (const std::int64_t size : {16, 32}) {
    for (const bool causal : {false, true}) {
      AttentionSpec spec{.queries = batched(1, 410), .heads = 1, .causal = causal, .fast = true};
      spec.pattern = strided_pattern(size, covering_grid(spec, size), 4);
      check_both(spec);
    }
  }
}

TEST_P(SparseAttention, EmptyLinesAndHeadsGiveZeros) {
  for (const std::int64_t size : kBlockSizes) {
    const Pattern gapped = gapped_pattern(size, small_grid(size, 3));
    AttentionSpec spec{.queries = batched(1, gapped.rows() * size - 3),
                       .keys = batched(1, gapped.columns() * size - 9),
                       .heads = 3,
                       .pattern = gapped};
    if (size == 32) spec.sinks = Operand{{3}};
    check_both(spec, true);
    check_both({.queries = batched(1, 2 * size), .pattern = Pattern{size, {2, 2}, {1, 0, 0, 0}}});
  }
}

TEST_P(SparseAttention, EmptyLayoutsAndExtents) {
  for (const Type type : {Type::f16, Type::f32}) {
    check_both({.type = type, .queries = batched(2, 70), .pattern = empty_pattern(16, {5, 5})});
    check_both(irregular({.type = type, .queries = batched(0, 40)}));
    check_both(irregular({.type = type, .queries = batched(2, 0), .keys = batched(2, 40)}));
    check_both(irregular({.type = type, .queries = batched(2, 40), .keys = batched(2, 0)}));
    check_both(irregular({.type = type, .queries = packed({0, 0}, 5)}));
    for (const Shape& grid : {Shape{0, 1}, Shape{1, 0}}) {
      check_both({.type = type, .queries = packed({0, 0}, 5), .pattern = empty_pattern(16, grid)});
    }
  }
}

// The kernels cut a long line into pieces, and merge their results.
TEST_P(SparseAttention, GlobalLinesAmongShortOnes) {
  for (const std::int64_t size : kBlockSizes) {
    if (!on_gpu() && size > 32) continue;
    check_both(with_global_lines({.type = size == 32 ? Type::bf16 : Type::f16,
                                  .queries = batched(1, 2100),
                                  .heads = size == 16 ? 2 : 1,
                                  .head_size = on_gpu_else(size % 64 == 0 ? 128 : 64, 8),
                                  .fast = true},
                                 size));
  }
}

TEST_P(SparseAttention, GlobalLinesWithEveryOption) {
  const AttentionSpec base{.queries = batched(1, 2070), .head_size = on_gpu_else(64, 8)};
  // The sink counts once, and whole pieces of the long lines are hidden.
  AttentionSpec spec = base;
  spec.kv_heads = 1;
  spec.window_right = 700;
  spec.sinks = Operand{{2}};
  spec.alibi_slopes = Operand{{2}};
  check_both(with_global_lines(spec), true);

  spec = base;
  spec.queries = right_padded(2070, {2061, 300, 0});
  spec.heads = 1;
  spec.softcap = 5;
  spec.bias = Operand{{3, 1, 1, 2070}};
  spec.dropout = 0.2;
  check_both(with_global_lines(spec));

  // Grouped heads that share a layout, over sequences that end inside different pieces.
  spec = base;
  spec.queries = packed({600, 2070});
  spec.kv_heads = 1;
  spec.pattern = global_pattern(16, covering_grid(spec, 16));
  check_both(spec);

  // A long row of which causality leaves nothing, and no lse for the pieces to pass through.
  spec = base;
  spec.heads = 1;
  spec.causal = true;
  spec.q_position = -8;
  spec.lse = false;
  check_both(with_global_lines(spec));
}

TEST_P(SparseAttention, Causal) {
  check_variants({.queries = batched(1, 150), .causal = true});
  check_variants({.queries = batched(1, 40), .keys = batched(1, 203), .causal = true});
  check_variants({.queries = batched(1, 203), .keys = batched(1, 70), .causal = true});
  for (const std::int64_t size : {64, 128}) {
    check_both({.queries = batched(1, 2 * size),
                .heads = 1,
                .pattern = Pattern{size, {2, 2}, {1, 1, 0, 1}},
                .causal = true});
  }
}

TEST_P(SparseAttention, WindowsAndQueryPositions) {
  check_variants({.queries = batched(1, 150), .window_left = 37, .window_right = 20});
  check_variants({.queries = batched(1, 150), .window_left = 0, .window_right = 0});
  // The position moves the diagonal, and never the grid.
  for (const int position : {0, 21, -50}) {
    check_variants({.queries = batched(1, 90),
                    .keys = batched(1, 170),
                    .causal = true,
                    .window_left = 70,
                    .q_position = position});
  }
}

TEST_P(SparseAttention, BiasAndItsGradient) {
  for (const Shape& shape : {Shape{2, 2, 70, 88}, Shape{2, 70, 88}, Shape{70, 88},
                             Shape{2, 1, 1, 88}, Shape{2, 70, 1}}) {
    // Without dlse, a sum over the keys is zero, and would pass if it were never computed.
    check_variants({.queries = batched(2, 70), .keys = batched(2, 88), .bias = Operand{shape}},
                   shape.back() == 1);
  }
  const Operand bias{{75, 75}, Type::f32, kTransposed};
  check_both(irregular({.queries = batched(2, 75), .causal = true, .bias = bias}));
}

TEST_P(SparseAttention, KeyPaddingAsABiasOfMinusInfinity) {
  const auto edit = [](const AttentionTensors& tensors) {
    tensors.bias.slice(0, 0, 1).slice(3, 37, 63).fill(-kInfinity);
    tensors.bias.slice(0, 1, 1).fill(-kInfinity);
  };
  check_variants({.queries = batched(3, 100), .bias = Operand{{3, 1, 1, 100}}, .edit = edit});
}

TEST_P(SparseAttention, Masks) {
  for (const Shape& shape : {Shape{2, 2, 70, 91}, Shape{70, 91}, Shape{2, 1, 1, 91}}) {
    check_variants({.queries = batched(2, 70), .keys = batched(2, 91), .mask = Operand{shape}});
  }
}

TEST_P(SparseAttention, Alibi) {
  check_variants(
      {.queries = batched(2, 70), .keys = batched(2, 130), .alibi_slopes = Operand{{2, 2}}});
  check_variants({.queries = batched(1, 150), .causal = true, .alibi_slopes = Operand{{2}}});
}

TEST_P(SparseAttention, ScalesAndSoftcap) {
  for (const double scale : {1.0, -0.2, 0.0}) {
    check_variants({.queries = batched(1, 90), .scale = scale});
  }
  check_variants({.queries = batched(1, 140), .softcap = 2});
}

TEST_P(SparseAttention, SinksAndTheGradientThroughLse) {
  check_variants({.queries = batched(2, 90), .sinks = Operand{{2}}});
  check_variants({.queries = batched(1, 140), .causal = true}, true);
}

TEST_P(SparseAttention, Dropout) {
  check_variants({.queries = batched(2, 100), .dropout = 0.3, .dropout_seed = 7});
  check_variants({.queries = scattered({100, 33}),
                  .causal = true,
                  .dropout = 0.1,
                  .dropout_seed = 8,
                  .seed_in_tensor = true});
}

// A key that the layout hides, or that pads a step, must not count as a score of zero.
TEST_P(SparseAttention, ScoresFarFromZero) {
  for (const double offset : {-200, 200}) {
    const auto edit = [=](const AttentionTensors& tensors) {
      tensors.q.slice(3, 0, 1).fill(offset / 4);
      tensors.k.slice(3, 0, 1).fill(32);
    };
    check_variants({.queries = batched(1, 90), .scale = 0.125, .edit = edit});
  }
}

TEST_P(SparseAttention, HiddenKeysMayScoreFarAboveVisibleOnes) {
  // Neighbouring block rows see opposite halves of the keys, so a group computes both.
  const auto edit = [](const AttentionTensors& tensors) {
    tensors.q.slice(3, 0, 1).fill(50);
    tensors.k.slice(3, 0, 1).fill(0);
    tensors.k.slice(3, 0, 1).slice(1, 16, 16).fill(32);
  };
  for (const Type type : {Type::f16, Type::bf16, Type::f32}) {
    check_both({.type = type,
                .queries = batched(1, 32),
                .pattern = strided_pattern(16, {2, 2}, 2),
                .edit = edit});
  }
}

TEST_P(SparseAttention, PaddedSequences) {
  check_variants({.queries = right_padded(130, {130, 1, 0, 71}), .heads = 1});
  check_variants({.queries = left_padded(130, {0, 129, 130, 21}), .heads = 1, .causal = true});
  check_variants(
      {.queries = padded(150, {70, 7}, {40, 93}), .keys = padded(99, {1, 50}, {98, 20})});
}

TEST_P(SparseAttention, PackedSequences) {
  check_variants({.queries = packed({127, 1, 0, 70}, 2), .kv_heads = 1, .causal = true});
  check_variants({.queries = scattered({30, 100, 1}), .keys = scattered({77, 20, 130})});
  check_both(irregular({.queries = packed(ragged_lengths(70, 40)), .heads = 1}));
  // The grid may be longer than any sequence, and than the whole tensor.
  check_both({.queries = packed({40, 70}), .pattern = random_pattern(16, {2, 20, 30})});
}

TEST_P(SparseAttention, PagedKeysForward) {
  for (const int page_size : {1, 16, 24, 256}) {
    check_variants({.queries = batched(3, 50), .keys = paged(page_size, {150, 0, 33})});
  }
  check_variants({.queries = batched(2, 1), .keys = paged(16, {300, 70}), .kv_heads = 1});
}

TEST_P(SparseAttention, GroupedHeads) {
  for (const auto& [heads, kv_heads] : {std::pair{4, 1}, {6, 2}}) {
    AttentionSpec spec{.queries = batched(1, 90), .heads = heads, .kv_heads = kv_heads};
    check_variants(spec);
    spec.queries = batched(2, 90);
    spec.pattern = random_pattern(16, {6, 6});
    check_both(spec);
  }
}

TEST_P(SparseAttention, ShortSequencesTakeNoWorkspaceForTheRestOfTheLayout) {
  const auto workspace = [](std::int64_t blocks) {
    const Pattern pattern =
        random_pattern(16, {2, blocks, blocks}, 4.0 / static_cast<double>(blocks));
    const AttentionSpec spec{
        .queries = packed(ragged_lengths(20, 30)), .kv_heads = 1, .pattern = pattern};
    return prepare(device(), BackwardSpec{spec}).dry_run(KOPS_EXEC_INIT).workspace_size;
  };
  EXPECT_LE(workspace(256), 2 * workspace(8));
}

TEST_P(SparseAttention, ViewsThatModelsUse) {
  const AttentionSpec heads_first = irregular({.queries = batched(2, 100),
                                               .q_layout = kHeadsFirst,
                                               .k_layout = kHeadsFirst,
                                               .v_layout = kHeadsFirst,
                                               .out_layout = kHeadsFirst,
                                               .fast = true});
  check_both(heads_first);
  const AttentionSpec fused = irregular({.queries = batched(2, 100), .fused_qkv = true});
  check(BackwardSpec{.forward = fused, .fused_gradients = true, .after_library_forward = true});
  check(fused);
}

TEST_P(SparseAttention, DeterministicCallsRepeatTheirBits) {
  const AttentionSpec global = with_global_lines(
      {.queries = batched(1, 2100), .kv_heads = 1, .head_size = on_gpu_else(64, 8)});
  const AttentionSpec biased = irregular({.queries = batched(3, 100), .bias = Operand{{100}}});
  for (const AttentionSpec& spec : {global, biased}) {
    expect_same_bits_in_any_workspace(prepare(device(), spec));
    const Call backward = prepare(device(), BackwardSpec{spec});
    check_every_candidate(backward, KOPS_DETERMINISTIC);
    expect_same_bits_in_any_workspace(backward, KOPS_DETERMINISTIC);
  }
}

// A persistent kernel's blocks each run several tiles only when there are hundreds.
TEST_P(SparseAttention, HundredsOfTilesHuge) {
  check_both(irregular({.queries = batched(on_gpu_else(20, 1), 200), .heads = 8, .kv_heads = 4}));
  check_both(irregular({.type = Type::bf16,
                        .queries = scattered(ragged_lengths(on_gpu_else(60, 2), 200)),
                        .heads = 4,
                        .head_size = 128,
                        .causal = true},
                       64));
}

}  // namespace
}  // namespace kops_test
