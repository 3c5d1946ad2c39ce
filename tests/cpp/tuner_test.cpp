// Tuning policies, and what tuning may not change.
#include "calls/add.hpp"
#include "calls/attention.hpp"
#include "calls/samples.hpp"
#include "calls/softmax.hpp"
#include "calls/sparse_softmax.hpp"
#include "support/cache_fixture.hpp"

namespace kops_test {
namespace {

class Tuner : public CacheTest {};
KOPS_RUN_ON_EACH_DEVICE(Tuner);

TEST_P(Tuner, MeasuresOnlyWhenAsked) {
  const Call call = prepare(device(), tunable_matmul());
  const Report planned = call.dry_run(make_exec(KOPS_TUNE_ON));
  EXPECT_EQ(planned.origin, KOPS_ORIGIN_DEFAULT);
  for (const kops_tune_policy policy : {KOPS_TUNE_DEFAULT, KOPS_TUNE_CACHED, KOPS_TUNE_OFF}) {
    EXPECT_EQ(expect_origin(call, policy, KOPS_ORIGIN_DEFAULT), planned.candidates.front());
  }
  EXPECT_TRUE(std::filesystem::is_empty(directory()));
}

TEST_P(Tuner, MeasuresOnceAndThenRemembers) {
  const Call call = prepare(device(), tunable_matmul());
  expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
  const std::string choice = expect_origin(call, KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
  for (const kops_tune_policy policy : {KOPS_TUNE_ON, KOPS_TUNE_CACHED, KOPS_TUNE_DEFAULT}) {
    EXPECT_EQ(expect_origin(call, policy, KOPS_ORIGIN_CACHED), choice);
  }
  use_directory(directory());
  EXPECT_EQ(expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED), choice);
}

TEST_P(Tuner, ServesEveryOperation) {
  for (const Call& call : one_call_of_each(device())) {
    const Report cold = expect_right(call, make_exec(KOPS_TUNE_ON));
    use_directory(directory());
    // With a lone candidate there is nothing to measure or to store.
    const auto origin = cold.origin == KOPS_ORIGIN_TUNED ? KOPS_ORIGIN_CACHED : KOPS_ORIGIN_DEFAULT;
    EXPECT_EQ(expect_origin(call, KOPS_TUNE_CACHED, origin), cold.kernel);
  }
}

TEST_P(Tuner, OffDeterministicAndForcedIgnoreAStoredChoice) {
  const Call call = prepare(device(), tunable_matmul());
  const std::vector<std::string> candidates = call.dry_run(make_exec(KOPS_TUNE_OFF)).candidates;
  store_choice(tune_new_entry(call), candidates.back());
  EXPECT_EQ(expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED), candidates.back());
  EXPECT_EQ(expect_origin(call, KOPS_TUNE_OFF, KOPS_ORIGIN_DEFAULT), candidates.front());

  kops_exec exec = make_exec(KOPS_TUNE_ON);
  exec.flags = KOPS_DETERMINISTIC;
  EXPECT_EQ(expect_right(call, exec).kernel, candidates.front());
  EXPECT_EQ(expect_right(call, make_exec(KOPS_TUNE_ON, candidates[0].c_str())).kernel,
            candidates[0]);
}

TEST_P(Tuner, DeterministicModeStoresNothing) {
  kops_exec exec = make_exec(KOPS_TUNE_ON);
  exec.flags = KOPS_DETERMINISTIC;
  EXPECT_EQ(expect_right(prepare(device(), tunable_matmul()), exec).origin, KOPS_ORIGIN_DEFAULT);
  EXPECT_TRUE(std::filesystem::is_empty(directory()));
}

TEST_P(Tuner, TrialsNeverAccumulateIntoTheOutput) {
  MatmulSpec accumulating = tunable_matmul();
  accumulating.beta = 1;
  const std::vector<Call> calls{
      prepare(device(), accumulating),
      prepare(device(), AddSpec{.x = {300, 1000}, .in_place = AddSpec::kOverX}),
      prepare(device(), SoftmaxSpec{.shape = {64, 4096}, .in_place = true}),
      prepare(device(), SoftmaxBackwardSpec{.forward = {.shape = {64, 4096}},
                                            .in_place = SoftmaxBackwardSpec::kOverOut}),
      prepare(device(), SparseSoftmaxSpec{.pattern = random_pattern(16, {6, 9}), .in_place = true}),
      prepare(device(),
              SparseSoftmaxBackwardSpec{.forward = {.pattern = random_pattern(16, {6, 9})},
                                        .in_place = SparseSoftmaxBackwardSpec::kOverDout}),
  };
  for (const Call& call : calls) {
    const std::vector<std::byte> cold = call.output_bits(make_exec(KOPS_TUNE_ON));
    EXPECT_EQ(call.faults(), "") << call.label;
    EXPECT_TRUE(call.output_bits(make_exec(KOPS_TUNE_ON)) == cold) << call.label;
  }
  EXPECT_FALSE(entries_in(directory()).empty());
}

TEST_P(Tuner, TrialsLeaveGapsAndUnownedRowsAlone) {
  MatmulSpec gapped = tunable_matmul();
  gapped.out_layout = {.padding = 8, .offset = 8};
  expect_origin(prepare(device(), gapped), KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
  gapped.out_layout = {.reversed_axis = -2, .misalignment = 1};
  expect_right(prepare(device(), gapped), make_exec(KOPS_TUNE_ON));
  expect_right(prepare(device(), AttentionSpec{.queries = scattered({200, 30})}),
               make_exec(KOPS_TUNE_ON));
}

TEST_P(Tuner, ADryRunAsksForEnoughWorkspaceForAnyWinner) {
  for (const Call& call : calls_with_workspace(device())) {
    kops_exec exec = make_exec(KOPS_TUNE_ON);
    const Report report = call.dry_run(exec);
    for (const std::string& candidate : report.candidates) {
      EXPECT_GE(report.workspace_size,
                call.dry_run(make_exec(KOPS_TUNE_OFF, candidate.c_str())).workspace_size);
    }
    const auto workspace = allocate(device(), static_cast<std::int64_t>(report.workspace_size) + 1);
    exec.workspace = workspace.get();
    exec.workspace_size = report.workspace_size;
    expect_right(call, exec);
  }
}

TEST_P(Tuner, AStoredChoiceIsCheckedAgainstTheExactCall) {
  const Call tuned = prepare(device(), tunable_matmul(24));
  // All share the key, which has rows in buckets and knows no alignment beyond 16 bytes.
  std::vector neighbours{prepare(device(), tunable_matmul(17)),
                         prepare(device(), tunable_matmul(23))};
  for (const auto tensor :
       {&MatmulSpec::a_layout, &MatmulSpec::b_layout, &MatmulSpec::out_layout}) {
    MatmulSpec shifted = tunable_matmul(24);
    shifted.*tensor = {.offset = 8};
    neighbours.push_back(prepare(device(), shifted));
  }

  const std::filesystem::path entry = tune_new_entry(tuned);
  for (const Call& call : neighbours) {
    int hits = 0;
    for (const std::string& candidate : tuned.dry_run(make_exec(KOPS_TUNE_OFF)).candidates) {
      store_choice(entry, candidate);
      hits += expect_right(call, make_exec(KOPS_TUNE_CACHED)).origin == KOPS_ORIGIN_CACHED ? 1 : 0;
    }
    EXPECT_GT(hits, 0) << call.label;
  }

  const std::string stored = read_file(entry);
  for (const Call& call : neighbours) {
    expect_right(call, make_exec(KOPS_TUNE_ON));
  }
  EXPECT_EQ(read_file(entry), stored);
}

TEST_P(Tuner, NearbySizesShareAChoiceAndOtherCallsDoNot) {
  expect_origin(prepare(device(), tunable_matmul(500)), KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
  expect_origin(prepare(device(), tunable_matmul(504)), KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
  expect_origin(prepare(device(), tunable_matmul(40)), KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);

  MatmulSpec other = tunable_matmul(500);
  other.type = Type::bf16;
  expect_origin(prepare(device(), other), KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
  other = tunable_matmul(500);
  other.b_layout = kTransposed;
  expect_origin(prepare(device(), other), KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
}

TEST_P(Tuner, LayoutsThatAreAlikeShareAChoiceAndOthersDoNot) {
  const auto attention = [](const std::optional<Pattern>& pattern) {
    return prepare(device(), AttentionSpec{.queries = batched(1, 256), .pattern = pattern});
  };
  const Report cold =
      expect_right(attention(strided_pattern(16, {16, 16}, 2)), make_exec(KOPS_TUNE_ON));
  if (cold.candidates.size() < 2) GTEST_SKIP() << "there is nothing to choose from here";
  EXPECT_EQ(cold.origin, KOPS_ORIGIN_TUNED);

  const auto other_half = [](auto, auto row, auto column) { return (row + column) % 2 == 1; };
  expect_origin(attention(pattern_where(16, {16, 16}, other_half)), KOPS_TUNE_CACHED,
                KOPS_ORIGIN_CACHED);
  expect_origin(attention(strided_pattern(16, {16, 16}, 16)), KOPS_TUNE_CACHED,
                KOPS_ORIGIN_DEFAULT);
  expect_origin(attention(strided_pattern(64, {4, 4}, 2)), KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
  expect_origin(attention({}), KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
}

}  // namespace
}  // namespace kops_test
