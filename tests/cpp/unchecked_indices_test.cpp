// Without KOPS_CHECK_INDICES, bad indices on the GPU may spoil the outputs and nothing else: no
// guard band, no input, and no byte beside the workspace.
#include "calls/append.hpp"
#include "calls/attention_backward.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

class UncheckedIndices : public DeviceTest {
 protected:
  /// Checks the call with ever different values in its index tensors.
  static void check_spoiled(Call call) {
    for (Expectation& expectation : call.outputs) {
      const Array output = expectation.output();
      expectation = Expectation(
          "an output", output, std::vector<Element>(output.count(), {.check = Element::kAnything}));
    }
    const std::string label = call.label;
    for (int round = 0; round < 5; ++round) {
      call.label = text("bad indices, round ", round, ": ", label);
      for (std::size_t input = 0; input < call.inputs.size(); ++input) {
        spoil(call.inputs[input], round, input);
      }
      call.upload_inputs();
      check_every_candidate(call);
    }
  }

  static std::vector<AttentionSpec> unpaged_specs() {
    const Shape lens{140, 3, 70, 9};
    return {
        {.queries = padded(150, {0, 1, 2, 3}, lens), .kv_heads = 1, .causal = true},
        {.queries = packed(lens), .head_size = 128},
        {.queries = scattered(lens), .keys = scattered(lens), .bias = Operand{{140, 140}}},
        {.queries = packed({1, 2, 1, 1}), .keys = right_padded(150, lens)},
        {.queries = padded(150, {0, 1, 2, 3}, lens), .pattern = random_pattern(16, {2, 10, 10})},
        {.queries = scattered(lens), .pattern = random_pattern(32, {5, 5})},
    };
  }

 private:
  static void spoil(const Array& indices, int round, std::uint64_t seed) {
    if (indices.type() != Type::i32 && indices.type() != Type::i64) return;
    const double huge = indices.type() == Type::i32 ? INT32_MAX : 0x1p62;
    indices.fill([&](std::int64_t i) {
      // Packed sequences that all claim the same rows have more tiles than any sound batch.
      if (round == 0) return indices.count() % 2 == 1 ? i % 2 * huge : seed % 2 * huge;
      Random random(round * 100 + seed, i);
      const auto near = static_cast<double>(random.between(-5, 260));
      return random.pick({near, near, near, 0.0, huge, -huge});
    });
  }
};
KOPS_RUN_ON(UncheckedIndices, Device::cuda);

TEST_P(UncheckedIndices, Forward) {
  for (const AttentionSpec& spec : unpaged_specs()) {
    check_spoiled(prepare(device(), spec));
  }
}

TEST_P(UncheckedIndices, PagedForward) {
  for (const int queries : {1, 140}) {
    check_spoiled(
        prepare(device(), AttentionSpec{.queries = batched(3, queries),
                                        .keys = paged(16, {200, 3, 70}),
                                        .index_type = queries == 1 ? Type::i64 : Type::i32}));
  }
}

TEST_P(UncheckedIndices, Backward) {
  for (const AttentionSpec& spec : unpaged_specs()) {
    check_spoiled(prepare(device(), BackwardSpec{spec}));
  }
}

TEST_P(UncheckedIndices, Append) {
  AppendSpec spec{.rows = scattered({40, 3, 9}), .cache_lens = {100, 0, 7}};
  check_spoiled(prepare(device(), spec));
  spec.page_size = 16;
  spec.index_type = Type::i64;
  check_spoiled(prepare(device(), spec));
}

TEST_P(UncheckedIndices, AppendLeavesOutRowsThatHaveNoPlace) {
  AppendSpec spec{.rows = batched(4, 6), .cache_lens = {10, 10, 10, 10}};
  spec.edit = [](const AppendTensors& tensors) {
    tensors.cache_lens.set({0}, -1);
    tensors.cache_lens.set({1}, INT32_MAX);
    tensors.cache_lens.set({2}, 13);
    if (!tensors.page_table) return;
    tensors.page_table.set({2, 3}, -1);
    tensors.page_table.set({3, 2}, static_cast<double>(tensors.k_cache.shape()[0]));
  };
  check(spec);
  spec.page_size = 4;
  check(spec);
}

}  // namespace
}  // namespace kops_test
