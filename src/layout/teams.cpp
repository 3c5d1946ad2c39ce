#include "layout/teams.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

namespace kops::layout {
namespace {

/// How many of the next free lines a team chooses from. It keeps planning linear in the lines, and
/// still finds four lines that repeat at a period of up to 21.
constexpr std::size_t kCandidates = 64;

/// Neighbours whose products are this much wanted are not worth a search.
constexpr double kGoodFill = 0.9;

void add_line(std::vector<Word>& united, Bits line) {
  std::ranges::transform(united, line, united.begin(), std::bit_or<>{});
}

#ifdef __x86_64__
[[gnu::target("popcnt")]] std::int64_t count_differences_natively(Bits left, Bits right) {
  std::int64_t total = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    total += __builtin_popcountll(left[i] ^ right[i]);
  }
  return total;
}
#endif

std::int64_t count_differences(Bits left, Bits right) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("popcnt")) return count_differences_natively(left, right);
#endif
  return count_bits(left.size(), [&](std::size_t i) { return left[i] ^ right[i]; });
}

std::vector<Team> neighbours(const BitMatrix& grid, int size) {
  std::vector<Team> teams(ceil_div(grid.lines(), size));
  for (int line = 0; line < grid.lines(); ++line) {
    Team& team = teams[line / size];
    team.lines[team.size++] = line;
  }
  return teams;
}

/// Removes and returns the earliest of the candidates that differ least from `united`.
int take_closest(const BitMatrix& grid, Bits united, std::vector<int>& candidates) {
  auto closest = candidates.begin();
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (auto candidate = candidates.begin(); candidate != candidates.end() && least > 0;
       ++candidate) {
    const std::int64_t differences = count_differences(united, grid.line(*candidate));
    if (differences < least) {
      least = differences;
      closest = candidate;
    }
  }
  const int line = *closest;
  candidates.erase(closest);
  return line;
}

/// The first free line starts a team, which then takes the closest line until it is full.
std::vector<Team> lookalikes(const BitMatrix& grid, int size) {
  std::vector<Team> teams(ceil_div(grid.lines(), size));
  std::vector<int> candidates;
  std::vector<Word> united;
  int next = 0;
  for (Team& team : teams) {
    while (next < grid.lines() && candidates.size() < kCandidates) {
      candidates.push_back(next++);
    }
    const Bits first = grid.line(candidates.front());
    united.assign(first.begin(), first.end());
    while (team.size < size && !candidates.empty()) {
      const int line = take_closest(grid, united, candidates);
      team.lines[team.size++] = line;
      add_line(united, grid.line(line));
    }
    std::ranges::sort(std::span(team.lines).first(team.size));
  }
  return teams;
}

/// Sets each team's reach, and returns their sum.
std::int64_t measure(const BitMatrix& grid, std::vector<Team>& teams) {
  std::vector<Word> united;
  std::int64_t total = 0;
  for (Team& team : teams) {
    unite(grid, team, united);
    team.reach = static_cast<int>(count_bits(united));
    total += team.reach;
  }
  return total;
}

}  // namespace

void unite(const BitMatrix& grid, const Team& team, std::vector<Word>& united) {
  united.assign(grid.line_words(), 0);
  for (const int line : team.members()) {
    add_line(united, grid.line(line));
  }
}

std::vector<Team> form_teams(const BitMatrix& grid, int size) {
  std::vector<Team> teams = neighbours(grid, size);
  const std::int64_t plain_reach = measure(grid, teams);
  const auto computed = static_cast<double>(plain_reach * size);
  if (static_cast<double>(count_bits(grid.words())) < kGoodFill * computed) {
    std::vector<Team> chosen = lookalikes(grid, size);
    if (measure(grid, chosen) < plain_reach) teams = std::move(chosen);
  }
  std::ranges::sort(teams, {},
                    [](const Team& team) { return std::pair(-team.reach, team.lines[0]); });
  return teams;
}

}  // namespace kops::layout
