#include "calls/samples.hpp"

#include "calls/add.hpp"
#include "calls/append.hpp"
#include "calls/attention_backward.hpp"
#include "calls/merge.hpp"
#include "calls/softmax.hpp"
#include "calls/sparse_matmul.hpp"
#include "calls/sparse_softmax.hpp"

namespace kops_test {

std::vector<Call> one_sparse_call_of_each(Device device, std::uint64_t seed) {
  // The harness's own test nudges the first element of each result, which must not be near zero.
  const Pattern pattern = random_pattern(16, {2, 6, 6}, 0.7);
  const SparseSoftmaxSpec softmax{.pattern = pattern, .scale = 0.5, .seed = seed};
  const AttentionSpec attention{.queries = packed({90, 0, 40}), .pattern = pattern, .seed = seed};
  std::vector<Call> calls{
      prepare(device, softmax),
      prepare(device, SparseSoftmaxBackwardSpec{softmax}),
      prepare(device, attention),
      prepare(device, BackwardSpec{attention}),
  };
  for (const Product product : kProducts) {
    calls.push_back(
        prepare(device, SparseMatmulSpec{.product = product, .pattern = pattern, .seed = seed}));
  }
  return calls;
}

std::vector<Call> one_call_of_each(Device device, std::uint64_t seed) {
  MatmulSpec matmul = tunable_matmul();
  matmul.bias = Operand{{matmul.b.back()}};
  matmul.seed = seed;
  std::vector<Call> calls{
      prepare(device, matmul),
      prepare(device, AddSpec{.type = Type::bf16, .x = {100, 1024}, .seed = seed}),
      prepare(device, SoftmaxSpec{.shape = {40, 2000}, .seed = seed}),
      prepare(device, SoftmaxBackwardSpec{{.shape = {40, 2000}, .seed = seed}}),
      prepare(device, AttentionSpec{.queries = packed({150, 0, 40}), .causal = true, .seed = seed}),
      prepare(device, BackwardSpec{{.queries = packed({150, 0, 40}), .seed = seed}}),
      prepare(device, MergeSpec{.seed = seed}),
      prepare(device, AppendSpec{.rows = batched(2, 3), .cache_lens = {5, 30}, .seed = seed}),
  };
  const std::vector<Call> sparse = one_sparse_call_of_each(device, seed);
  calls.insert(calls.end(), sparse.begin(), sparse.end());
  return calls;
}

MatmulSpec tunable_matmul(std::int64_t rows) {
  return {.type = Type::f16, .a = {rows, 256}, .b = {256, 192}};
}

std::vector<Call> calls_with_workspace(Device device, std::int64_t size_factor) {
  const std::int64_t rows = 16 * size_factor;
  return {
      prepare(device, MatmulSpec{.type = Type::bf16, .a = {rows, 8192}, .b = {8192, 64}}),
      prepare(device, MatmulSpec{.type = Type::f16,
                                 .a = {rows, 64},
                                 .b = {64, 64},
                                 .bias = Operand{{rows, 1}},
                                 .activation = KOPS_ACTIVATION_SILU}),
      prepare(device, AttentionSpec{.queries = packed(ragged_lengths(rows, 50)), .causal = true}),
  };
}

}  // namespace kops_test
