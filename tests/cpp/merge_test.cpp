#include "calls/merge.hpp"

#include "calls/attention_reference.hpp"
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

using enum Type;

class Merge : public OperationTest<MergeSpec> {};
KOPS_RUN_ON_EACH_DEVICE(Merge);

TEST_P(Merge, EveryTypeAndPartCount) {
  for (const Type type : kFloatTypes) {
    for (const int count : {1, 2, 5, KOPS_MAX_MERGE_PARTS}) {
      check({.part_types = std::vector(count, type),
             .type = type,
             .lse_type = type == f64 ? f64 : f32});
    }
  }
}

TEST_P(Merge, TypesMayDiffer) {
  for (const Type type : {f16, bf16, f32}) {
    check({.part_types = {f32, bf16, f16, f64}, .type = type});
  }
}

TEST_P(Merge, Shapes) {
  for (const int channels : {0, 1, 7, 8, 100, 128, 600}) {
    check({.shape = {2, 37, 3, channels}});
    check({.shape = {37, 3, channels}, .lse = false});
  }
  check({.shape = {0, 5, 3, 64}});
  check({.shape = {0, 3, 64}});
}

TEST_P(Merge, ExtremeLses) {
  for (const double centre : {-1000, 1000}) {
    check({.part_types = {f32, f32, f32}, .type = f32, .lse_centre = centre});
  }
  check({.part_types = {f16, f16, f16}, .lse_spread = 300});
}

TEST_P(Merge, AnyLayout) {
  for (const Layout& layout : kOutputLayouts) {
    check({.part_layout = layout});
    check({.out_layout = layout});
    check({.lse_layout = layout});
  }
}

TEST_P(Merge, InPlace) {
  for (const int channels : {7, 128, 600}) {
    for (const std::size_t part : {0, 2}) {
      check({.shape = {2, 70, 3, channels}, .part_types = {f32, f16, bf16}, .in_place = part});
    }
  }
}

TEST_P(Merge, SplitAttentionEqualsTheWhole) {
  constexpr std::int64_t kQueries = 150;
  constexpr std::int64_t kKeys = 200;
  for (const Type type : kFloatTypes) {
    const AttentionSpec whole{.type = type,
                              .queries = batched(1, kQueries),
                              .keys = batched(1, kKeys),
                              .causal = true,
                              .alibi_slopes = Operand{{2}},
                              .sinks = Operand{{2}}};
    const AttentionTensors tensors = make_tensors(device(), whole);
    MergeTensors merged{.out = tensors.out, .lse = tensors.lse};
    for (const auto& [start, length] : {std::pair{0, 70}, {70, 0}, {70, 130}}) {
      AttentionSpec part = whole;
      part.keys = padded(kKeys, {start}, {length});
      part.q_position = kKeys - kQueries - start;
      if (start != 0) part.sinks.reset();
      const Call call = prepare(device(), part);
      run_most_general(call);
      merged.outs.push_back(call.outputs[0].output());
      merged.lses.push_back(call.outputs[1].output());
    }

    AttentionResults expected = attention_reference(whole, tensors);
    // Each part was rounded once more than the whole would be.
    for (Element& element : expected.out) {
      element.rounded *= 1.5;
    }
    Call call{.device = device(), .label = "merge of split keys", .invoke = merge_invoker(merged)};
    call.add_output("out", merged.out, expected.out);
    call.add_output("lse", merged.lse, expected.lse);
    check_every_candidate(call);
  }
}

class BadMerge : public RefusalTest {
 protected:
  /// What is left null is filled in soundly.
  struct Tensors {
    DLTensor *second_out = nullptr, *second_lse = nullptr, *out = nullptr, *lse = nullptr;
  };

  kops_status merge(const Tensors& given, std::size_t count = 2) {
    const auto rows = [&](DLTensor* own) { return own != nullptr ? own : tensor({5, 4, 16}, f16); };
    std::vector<const DLTensor*> outs(count + 2, rows(nullptr));
    std::vector<const DLTensor*> lses(count + 2, tensor({4, 5}));
    outs[1] = rows(given.second_out);
    if (given.second_lse != nullptr) lses[1] = given.second_lse;
    return kops_merge_attention(outs.data(), lses.data(), count, rows(given.out), given.lse,
                                nullptr);
  }
};
KOPS_RUN_ON_EACH_DEVICE(BadMerge);

TEST_P(BadMerge, Counts) {
  expect_invalid(merge({}, 0), "kops_merge_attention: count", {"at least 1", "got 0"});
  expect_unsupported(merge({}, 33), "kops_merge_attention: count", {"at most 32", "got 33"});
  expect_invalid(kops_merge_attention(nullptr, nullptr, 2, tensor({5, 4, 16}), nullptr, nullptr),
                 "kops_merge_attention: outs", {"NULL"});
}

TEST_P(BadMerge, ShapesAndTypes) {
  expect_invalid(merge({.second_out = tensor({5, 4, 8}, f16)}), "kops_merge_attention: outs[1]",
                 {"[5, 4, 16]", "[5, 4, 8]"});
  expect_invalid(merge({.second_lse = tensor({5, 4})}), "kops_merge_attention: lses[1]",
                 {"[4, 5]", "[5, 4]"});
  expect_invalid(merge({.second_lse = tensor({4, 5}, f64)}), "kops_merge_attention: lses[1]",
                 {"f32", "f64"});
  expect_invalid(merge({.out = tensor({6, 4, 16})}), "kops_merge_attention: out",
                 {"[5, 4, 16]", "[6, 4, 16]"});
  expect_invalid(merge({.lse = tensor({4, 5}, f16)}), "kops_merge_attention: lse", {"f32", "f16"});
  expect_unsupported(merge({.out = tensor({5, 4, 16}, i8)}), "kops_merge_attention: out", {"int8"});
}

TEST_P(BadMerge, OverlapThatIsNotInPlace) {
  const Array rows = Array::input(device(), f16, {6, 4, 16});
  expect_invalid(merge({.second_out = keep(rows.slice(0, 0, 5)), .out = keep(rows.slice(0, 1, 5))}),
                 "kops_merge_attention: out", {"outs[1]"});
}

}  // namespace
}  // namespace kops_test
