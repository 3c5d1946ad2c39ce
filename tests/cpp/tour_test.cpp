// A few calls that between them take every kernel through several tiles and once round its rings.
// They are for compute-sanitizer's racecheck and synccheck, under which a launch can take seconds.
#include "calls/attention_backward.hpp"
#include "calls/matmul.hpp"
#include "calls/samples.hpp"
#include "calls/softmax.hpp"
#include "calls/sparse_matmul.hpp"
#include "calls/sparse_softmax.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

class Tour : public DeviceTest {};
KOPS_RUN_ON(Tour, Device::cuda);

TEST_P(Tour, OneCallOfEach) {
  for (const Call& call : one_call_of_each(device())) {
    check_every_candidate(call);
  }
}

TEST_P(Tour, Matmul) {
  check(MatmulSpec{.type = Type::f16, .a = {260, 640}, .b = {640, 264}, .beta = 1});
  check(MatmulSpec{.type = Type::bf16, .a = {131, 201}, .b = {201, 75}});
  check(MatmulSpec{.type = Type::i8, .out_type = Type::i32, .a = {144, 1152}, .b = {1152, 80}});
}

TEST_P(Tour, SkinnyMatmul) {
  check(MatmulSpec{.type = Type::f16, .a = {9, 4096}, .b = {4096, 136}});
  check(MatmulSpec{.a = {72, 1024}, .b = {1024, 24}, .tf32 = true});
}

TEST_P(Tour, Softmax) {
  for (const int length : kSoftmaxLengths) {
    const SoftmaxSpec spec{.type = Type::bf16, .shape = {3, length}};
    check(spec);
    check(SoftmaxBackwardSpec{spec});
  }
  check(SoftmaxSpec{.shape = {700, 40}, .axis = 0});
}

TEST_P(Tour, Attention) {
  for (const int head_size : {64, 128, 256}) {
    check_both(AttentionSpec{.queries = batched(1, 400), .heads = 1, .head_size = head_size});
  }
}

TEST_P(Tour, ScoredAttention) {
  check_both(AttentionSpec{.queries = batched(1, 330),
                           .kv_heads = 1,
                           .causal = true,
                           .bias = Operand{{330, 330}},
                           .sinks = Operand{{2}}});
}

TEST_P(Tour, Decode) {
  for (const int page_size : {16, 5}) {
    check(AttentionSpec{
        .queries = batched(2, 2), .keys = paged(page_size, {1100, 30}), .heads = 4, .kv_heads = 1});
  }
}

TEST_P(Tour, SparseAttention) {
  check_both(AttentionSpec{
      .queries = batched(1, 1100), .heads = 1, .pattern = global_pattern(16, {1, 69, 69})});
}

TEST_P(Tour, SparseMatmul) {
  const Pattern pattern = random_pattern(16, {9, 50}, 0.6);
  check(SparseMatmulSpec{.product = Product::sdd, .pattern = pattern, .extent = 520});
  check(SparseMatmulSpec{.product = Product::dsd, .pattern = pattern, .extent = 72});
}

TEST_P(Tour, SparseSoftmax) {
  const SparseSoftmaxSpec spec{.pattern = global_pattern(16, {1, 4, 300}), .causal = true};
  check(spec);
  check(SparseSoftmaxBackwardSpec{spec});
}

}  // namespace
}  // namespace kops_test
