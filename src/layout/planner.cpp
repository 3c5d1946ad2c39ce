#include "layout/planner.hpp"

#include <algorithm>
#include <cstring>

#include "layout/teams.hpp"

namespace kops::layout {
namespace {

constexpr std::size_t kWordBytes = sizeof(std::int32_t);
constexpr std::size_t kGroupWords = sizeof(Group) / kWordBytes;
static_assert(std::endian::native == std::endian::little, "64-bit words are read as two of 32");

/// How a team of lines becomes groups. Only blocks taller than a group give more than one.
struct Cut {
  int block_strips, height;

  [[nodiscard]] int team_size() const { return std::max(height / block_strips, 1); }
  [[nodiscard]] int groups_of_team() const { return std::max(block_strips / height, 1); }
  [[nodiscard]] int members_of_line() const { return std::min(block_strips, height); }
  [[nodiscard]] int steps(const Team& team) const {
    return ceil_div(team.reach * block_strips, Step::kSlots);
  }

  /// The bits of slot 0 in a step's mask, for the members that the team's line `index` supplies.
  [[nodiscard]] std::uint32_t mask_of_line(int index) const {
    const std::uint32_t first =
        0x11111111U >> (Step::kSlots * (Group::kMaxMembers - members_of_line()));
    return first << (Step::kSlots * members_of_line() * index);
  }

  [[nodiscard]] Group group(const Team& team, int part, int first_step) const {
    Group group{first_step, steps(team), {}};
    for (int member = 0; member < Group::kMaxMembers; ++member) {
      const int index = member / members_of_line();
      group.members[member] = index < team.size ? team.lines[index] * block_strips + part * height +
                                                      member % members_of_line()
                                                : kNoStrip;
    }
    return group;
  }
};

/// Writes the steps of teams. Its buffers serve one team after another.
class StepWriter {
 public:
  explicit StepWriter(const Cut& cut) : cut_(cut) {}

  /// `masks` starts out as zeros.
  void write(const BitMatrix& grid, const Team& team, std::int32_t* strips, std::int32_t* masks) {
    owners_.resize(grid.width());
    for (int index = 0; index < team.size; ++index) {
      const std::uint32_t mask = cut_.mask_of_line(index);
      for_each_bit(grid.line(team.lines[index]), [&](int position) { owners_[position] |= mask; });
    }
    unite(grid, team, united_);
    unsigned slot = 0;
    for_each_bit(united_, [&](int position) {
      for (int strip = 0; strip < cut_.block_strips; ++strip, ++slot) {
        strips[slot] = position * cut_.block_strips + strip;
        masks[slot / Step::kSlots] |=
            static_cast<std::int32_t>(owners_[position] << slot % Step::kSlots);
      }
      owners_[position] = 0;
    });
  }

 private:
  Cut cut_;
  std::vector<std::uint32_t> owners_;
  std::vector<Word> united_;
};

}  // namespace

PlannedWords::PlannedWords(const std::vector<BitMatrix>& heads, int block_size) {
  plan_grid(heads, block_size);
  plan_walk(heads, counts_.by_row, by_row_);

  std::vector<BitMatrix> transposed;
  transposed.reserve(heads.size());
  for (const BitMatrix& head : heads) {
    transposed.push_back(head.transposed());
  }
  plan_walk(transposed, counts_.by_column, by_column_);
  plan_stored_places();
}

std::size_t PlannedWords::append(std::size_t count, std::int32_t value) {
  const std::size_t offset = round_up(words_.size(), alignof(Step) / kWordBytes);
  words_.resize(offset + count, value);
  return offset;
}

void PlannedWords::plan_grid(const std::vector<BitMatrix>& heads, int block_size) {
  const std::size_t head_words = heads.front().words().size_bytes() / kWordBytes;
  counts_.planned_heads = static_cast<int>(heads.size());
  counts_.grid.shift = std::countr_zero(static_cast<unsigned>(block_size));
  counts_.grid.row_words = static_cast<int>(heads.front().line_words() * sizeof(Word) / kWordBytes);
  counts_.grid.head_words = heads.size() > 1 ? static_cast<std::int64_t>(head_words) : 0;
  for (const BitMatrix& head : heads) {
    counts_.blocks += static_cast<int>(count_bits(head.words()));
  }

  // Enough for most layouts, so that the words seldom move as they grow.
  constexpr std::size_t kWordsOfBlock = 8;
  words_.reserve(heads.size() * head_words + kWordsOfBlock * counts_.blocks);
  bits_ = append(heads.size() * head_words);
  auto* target = reinterpret_cast<std::byte*>(words_.data() + bits_);
  for (const BitMatrix& head : heads) {
    target = std::ranges::copy(std::as_bytes(head.words()), target).out;
  }
}

void PlannedWords::plan_walk(const std::vector<BitMatrix>& heads, LayoutWalk& walk,
                             WalkOffsets& offsets) {
  plan_lines(heads, walk.lines, offsets);
  for (std::size_t i = 0; i < walk.groupings.size(); ++i) {
    walk.groupings[i].height = 4 << i;
    plan_groups(heads, walk.groupings[i], offsets.groupings[i]);
  }
}

void PlannedWords::plan_lines(const std::vector<BitMatrix>& heads, BlockLines& lines,
                              WalkOffsets& offsets) {
  lines.block_size = block_size();
  lines.count = heads.front().lines();
  lines.width = heads.front().width();
  lines.repeated_blocks = heads.size() > 1 ? 0 : counts_.blocks;
  lines.head_lines = heads.size() > 1 ? lines.count : 0;
  offsets.starts = append(heads.size() * lines.count + 1);
  offsets.across = append(counts_.blocks);

  std::int32_t* start = words_.data() + offsets.starts;
  std::int32_t* across = words_.data() + offsets.across;
  int entry = 0;
  for (const BitMatrix& head : heads) {
    for (int line = 0; line < lines.count; ++line, ++start) {
      for_each_bit(head.line(line), [&](int position) { across[entry++] = position; });
      start[1] = entry;
      lines.longest = std::max(lines.longest, start[1] - start[0]);
    }
  }
}

void PlannedWords::plan_groups(const std::vector<BitMatrix>& heads, StripGroups& grouping,
                               GroupOffsets& offsets) {
  const Cut cut{block_size() / kStripRows, grouping.height};
  std::vector<std::vector<Team>> teams;
  for (const BitMatrix& head : heads) {
    for (const Team& team : teams.emplace_back(form_teams(head, cut.team_size()))) {
      grouping.step_count += cut.steps(team) * cut.groups_of_team();
      grouping.longest = std::max(grouping.longest, cut.steps(team));
    }
  }
  grouping.count = static_cast<int>(teams.front().size()) * cut.groups_of_team();
  grouping.head_groups = heads.size() > 1 ? grouping.count : 0;
  offsets.groups = append(heads.size() * grouping.count * kGroupWords);
  offsets.places = append(heads.size() * grouping.count * grouping.height);
  offsets.steps = append(std::size_t{Step::kSlots} * grouping.step_count, kNoStrip);
  offsets.masks = append(grouping.step_count);

  StepWriter writer(cut);
  std::size_t step = 0;
  for (std::size_t head = 0; head < heads.size(); ++head) {
    const std::size_t first_group = head * grouping.count;
    std::int32_t* places = words_.data() + offsets.places + first_group * grouping.height;
    for (int rank = 0; rank < grouping.count; ++rank) {
      const Team& team = teams[head][rank / cut.groups_of_team()];
      const Group group = cut.group(team, rank % cut.groups_of_team(), static_cast<int>(step));
      std::memcpy(&words_[offsets.groups + (first_group + rank) * kGroupWords], &group,
                  sizeof(group));
      for (int member = 0; member < team.size * cut.members_of_line(); ++member) {
        places[group.members[member]] = rank * grouping.height + member;
      }
      writer.write(heads[head], team, words_.data() + offsets.steps + step * Step::kSlots,
                   words_.data() + offsets.masks + step);
      step += group.step_count;
    }
  }
}

/// Storage is in row order, so walking the rows meets each column's blocks in their order too.
void PlannedWords::plan_stored_places() {
  stored_ = append(counts_.blocks);
  const LayoutPlan plan = plan_at(words_.data());
  const BlockLines& rows = plan.by_row.lines;
  const BlockLines& columns = plan.by_column.lines;
  std::vector<std::int32_t> next_entry;
  for (std::int64_t head = 0; head < plan.planned_heads; ++head) {
    next_entry.assign(columns.starts + head * columns.count,
                      columns.starts + (head + 1) * columns.count);
    for (int entry = rows.starts[head * rows.count]; entry < rows.starts[(head + 1) * rows.count];
         ++entry) {
      words_[stored_ + next_entry[rows.across[entry]]++] = entry;
    }
  }
}

LayoutPlan PlannedWords::plan_at(const std::int32_t* origin) const {
  const auto point = [&](LayoutWalk& walk, const WalkOffsets& offsets) {
    walk.lines.starts = origin + offsets.starts;
    walk.lines.across = origin + offsets.across;
    for (std::size_t i = 0; i < walk.groupings.size(); ++i) {
      StripGroups& grouping = walk.groupings[i];
      grouping.groups = reinterpret_cast<const Group*>(origin + offsets.groupings[i].groups);
      grouping.steps = reinterpret_cast<const Step*>(origin + offsets.groupings[i].steps);
      grouping.masks = reinterpret_cast<const std::uint32_t*>(origin + offsets.groupings[i].masks);
      grouping.places = origin + offsets.groupings[i].places;
    }
  };
  LayoutPlan plan = counts_;
  plan.grid.bits = reinterpret_cast<const std::uint32_t*>(origin + bits_);
  point(plan.by_row, by_row_);
  point(plan.by_column, by_column_);
  plan.by_column.lines.stored = origin + stored_;
  return plan;
}

}  // namespace kops::layout
