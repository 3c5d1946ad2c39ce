#include "calls/dropout.hpp"

#include <cmath>

#include "calls/attention_backward.hpp"
#include "support/fixture.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

// Saved seeds rely on these. Every other test holds the library to dropout_draw().
TEST(DropoutDraws, NeverChange) {
  EXPECT_EQ(dropout_draw(0, 0, 0, 0, 0), 0xbc1e6120);
  EXPECT_EQ(dropout_draw(1, 0, 0, 0, 1), 0xb6e83477);
  EXPECT_EQ(dropout_draw(42, 3, 5, 100, 7), 0x65f60ab3U);
  EXPECT_EQ(dropout_draw(UINT64_MAX, 69999, 31, 131071, 131071), 0xbd5ccd65);
}

constexpr std::int64_t kKeys = 128;
constexpr std::int64_t kHeads = 4;

/// With equal scores and v the identity, out[b, i, h, j] is zero just where key j is dropped.
AttentionSpec revealing_spec(std::int64_t queries, double chance, std::uint64_t seed) {
  return {.queries = batched(2, queries),
          .keys = batched(2, kKeys),
          .heads = kHeads,
          .kv_heads = 1,
          .head_size = kKeys,
          .dropout = chance,
          .dropout_seed = seed,
          .edit = [](const AttentionTensors& tensors) {
            tensors.q.fill(0);
            tensors.v.fill([](std::int64_t i) { return i / kKeys % kKeys == i % kKeys ? 1 : 0; });
          }};
}

class Dropout : public DeviceTest {
 protected:
  /// For each [b, i, h, j], 1 if the library drops it and else 0.
  static std::vector<double> dropped(double chance, std::uint64_t seed) {
    const Call call = prepare(device(), revealing_spec(256, chance, seed));
    run_most_general(call);
    const Array& out = call.outputs[0].output();
    out.buffer().download();
    std::vector<double> entries = out.results();
    for (double& entry : entries) {
      entry = entry == 0 ? 1 : 0;
    }
    return entries;
  }

  /// The correlation of first[i] with second[i + shift] must be within five deviations of zero.
  static void expect_independent(const std::vector<double>& first,
                                 const std::vector<double>& second, std::int64_t shift,
                                 double chance) {
    const std::int64_t count = std::ssize(first) - shift;
    double sum = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      sum += (first[i] - chance) * (second[i + shift] - chance);
    }
    EXPECT_LT(std::abs(sum) / (chance * (1 - chance) * std::sqrt(count)), 5) << "shift " << shift;
  }
};
KOPS_RUN_ON_EACH_DEVICE(Dropout);

TEST_P(Dropout, EveryCandidateDropsTheSameEntries) {
  for (const Type type : kFloatTypes) {
    for (const int queries : {1, 5, 200}) {
      AttentionSpec spec = revealing_spec(queries, 0.3, UINT64_MAX - queries);
      spec.type = type;
      check(spec);
    }
  }
}

TEST_P(Dropout, TheBackwardPassDropsThemToo) {
  // With dout the identity, dv[b, j, h, i] is zero just where key j is dropped for query i.
  const auto edit = [](const BackwardTensors& tensors) {
    tensors.dout.fill([](std::int64_t i) { return i / kKeys / 2 % kKeys == i % kKeys ? 1 : 0; });
  };
  for (const Type type : kFloatTypes) {
    check(BackwardSpec{.forward = {.type = type,
                                   .queries = batched(2, 100),
                                   .keys = batched(2, 150),
                                   .head_size = kKeys,
                                   .dropout = 0.3,
                                   .dropout_seed = 7},
                       .edit = edit});
  }
}

TEST_P(Dropout, DropsItsShare) {
  for (const double chance : {0.01, 0.1, 0.5, 0.9}) {
    const std::vector<double> entries = dropped(chance, 11);
    const auto count = static_cast<double>(entries.size());
    EXPECT_NEAR(static_cast<double>(std::ranges::count(entries, 1)), chance * count,
                5 * std::sqrt(count * chance * (1 - chance)));
  }
}

TEST_P(Dropout, NeighboursAreIndependent) {
  constexpr std::int64_t kRow = kHeads * kKeys;
  for (const double chance : {0.1, 0.5}) {
    const std::vector<double> entries = dropped(chance, 0);
    // Along keys, heads, queries, both diagonals and sequences.
    for (const std::int64_t shift : Shape{1, 2, 8, kKeys, kRow, kRow - 1, kRow + 1, 256 * kRow}) {
      expect_independent(entries, entries, shift, chance);
    }
    for (const std::uint64_t seed : {std::uint64_t{1}, std::uint64_t{1} << 32}) {
      const std::vector<double> others = dropped(chance, seed);
      for (const std::int64_t shift : Shape{0, 1, kKeys, kRow, 256 * kRow}) {
        expect_independent(others, entries, shift, chance);
      }
    }
  }
}

TEST_P(Dropout, IndicesCountWithinEachSequence) {
  for (const Sequences& tokens :
       {batched(2, 200), left_padded(200, {3, 130}), packed({70, 0, 150}), scattered({129, 30})}) {
    for (const auto& [type, head_size] : {std::pair{Type::f16, 64}, {Type::bf16, 128}}) {
      const AttentionSpec spec{.type = type,
                               .queries = tokens,
                               .kv_heads = 1,
                               .head_size = head_size,
                               .causal = head_size == 64,
                               .dropout = 0.25,
                               .dropout_seed = 5};
      check(spec);
      check(BackwardSpec{spec});
    }
  }
}

TEST_P(Dropout, ASeedTensorOverridesTheSeed) {
  const AttentionSpec spec{.queries = batched(2, 90),
                           .dropout = 0.5,
                           .dropout_seed = (std::uint64_t{1} << 50) + 3,
                           .seed_in_tensor = true};
  check(spec);
  check(BackwardSpec{spec});
}

class DropoutUnderAGraph : public DeviceTest {
 protected:
  static void expect_replays_to_follow(const std::function<Call(std::uint64_t)>& call_with_seed) {
    const std::shared_ptr<void> stream = gpu::make_stream();
    Call call = call_with_seed(1);
    const std::array later{call_with_seed(2), call_with_seed(3)};
    for (const std::string& candidate : candidates_to_force(call)) {
      kops_exec exec = make_exec(KOPS_TUNE_OFF, candidate.c_str());
      exec.stream = stream.get();
      const auto replay = gpu::capture(stream.get(), [&] { call.start(exec); });
      for (const Call& other : later) {
        call.adopt_values(other);
        call.reset_outputs();
        replay();
        EXPECT_EQ(call.faults(stream.get()), "") << "<" << candidate << "> " << call.label;
      }
    }
  }
};
KOPS_RUN_ON(DropoutUnderAGraph, Device::cuda);

TEST_P(DropoutUnderAGraph, ReplaysFollowTheSeedTensor) {
  const auto spec = [](std::uint64_t seed) {
    return AttentionSpec{
        .queries = batched(1, 90), .dropout = 0.5, .dropout_seed = seed, .seed_in_tensor = true};
  };
  expect_replays_to_follow([&](std::uint64_t seed) { return prepare(device(), spec(seed)); });
  expect_replays_to_follow(
      [&](std::uint64_t seed) { return prepare(device(), BackwardSpec{spec(seed)}); });
}

}  // namespace
}  // namespace kops_test
