// The tuner's choice, on scripted timings.
#include "tune/rounds.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace kops_test {
namespace {

struct Outcome {
  std::size_t winner = 0;
  /// How often each candidate was timed.
  std::vector<std::size_t> turns;
};

/// Each candidate takes its times in order, and then repeats the last.
Outcome race(const std::vector<std::vector<double>>& times) {
  std::vector<std::size_t> entrants(times.size());
  std::iota(entrants.begin(), entrants.end(), 0);
  Outcome outcome{.turns = std::vector<std::size_t>(times.size())};
  outcome.winner = kops::tune::fastest_of(entrants, std::chrono::hours(1), [&](std::size_t index) {
    return times[index][std::min(outcome.turns[index]++, times[index].size() - 1)];
  });
  return outcome;
}

TEST(Rounds, TheFastestWins) {
  EXPECT_EQ(race({{1.0}, {0.9}, {0.8}, {0.85}}).winner, 2);
  EXPECT_EQ(race({{9.0}, {1.0}}).winner, 1);
}

TEST(Rounds, TheDefaultWinsANearTie) {
  EXPECT_EQ(race({{1.0}, {0.99}}).winner, 0);
}

TEST(Rounds, OneLuckyTimingDecidesNothing) {
  EXPECT_EQ(race({{1.0}, {0.1, 1.1}}).winner, 0);
}

TEST(Rounds, TheDefaultSurvivesAnInterruptedStart) {
  EXPECT_EQ(race({{5.0, 5.0, 5.0, 1.0}, {2.0}}).winner, 0);
}

TEST(Rounds, AHopelessCandidateLeavesEarly) {
  const Outcome outcome = race({{1.0}, {1.1}, {2.0}});
  EXPECT_EQ(outcome.turns[2], 3);
  EXPECT_GT(outcome.turns[1], 3);
}

TEST(Rounds, ALoneCandidateIsNotTimed) {
  const Outcome outcome = race({{1.0}});
  EXPECT_EQ(outcome.winner, 0);
  EXPECT_EQ(outcome.turns[0], 0);
}

}  // namespace
}  // namespace kops_test
