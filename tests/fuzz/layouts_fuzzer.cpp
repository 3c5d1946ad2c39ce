// Grids of any type, strides and contents. A grid must be planned just when it holds only 0 and 1,
// and every walk of the plan, the GPU's too, must meet exactly the grid's blocks.
#include "arguments.hpp"
#include "layout/layout.hpp"
#include "oracle.hpp"
#include "support/random.hpp"

namespace kops_fuzz {
namespace {

/// Runs of ones and zeros, of which a row often repeats an earlier one, as in real patterns.
Shape draw_cells(Choices& choices, std::int64_t count, std::int64_t columns) {
  Shape cells;
  kops_test::Random random(choices.byte());
  while (std::ssize(cells) < count) {
    const std::int64_t kind = choices.exhausted() ? random.between(0, 4) : choices.up_to(4);
    const std::int64_t back = std::max<std::int64_t>(columns * (1 + choices.up_to(7)), 1);
    for (std::int64_t run = (1 + choices.byte()) * choices.pick({8, 1, 64}); run > 0; --run) {
      const bool repeats = kind >= 3 && back <= std::ssize(cells);
      const std::int64_t fresh = kind == 2 ? random.between(0, 1) : kind & 1;
      cells.push_back(repeats ? cells[cells.size() - back] : fresh);
    }
  }
  return cells;
}

/// The grid as the library was given it, read by other code.
class Grid {
 public:
  explicit Grid(const DLTensor& tensor)
      : heads(tensor.ndim == 3 ? tensor.shape[0] : 1),
        rows(tensor.shape[tensor.ndim - 2]),
        columns(tensor.shape[tensor.ndim - 1]) {
    for (const Byte* element : elements_of(tensor)) {
      std::uint64_t cell = 0;
      std::memcpy(&cell, element, tensor.dtype.bits / 8);
      require(cell <= 1, "a grid holds only 0 and 1");
      places_.push_back(cell == 1 ? blocks++ : kAbsent);
    }
  }

  static constexpr std::int64_t kAbsent = -1;
  std::int64_t heads, rows, columns, blocks = 0;

  /// Where a sparse tensor stores the block.
  [[nodiscard]] std::int64_t place(std::int64_t head, std::int64_t row, std::int64_t column) const {
    require(row >= 0 && row < rows && column >= 0 && column < columns, "a plan stays in its grid");
    return places_[(head * rows + row) * columns + column];
  }

 private:
  Shape places_;
};

struct WalkCheck {
  const Grid& grid;
  bool by_column;

  [[nodiscard]] std::int64_t place(std::int64_t head, int line, int across) const {
    return by_column ? grid.place(head, across, line) : grid.place(head, line, across);
  }

  void check(const kops::BlockLines& lines) const {
    std::int64_t met = 0;
    for (std::int64_t head = 0; head < grid.heads; ++head) {
      for (int line = 0; line < lines.count; ++line) {
        const auto [begin, end] = lines.entries(head, line);
        require(end - begin <= lines.longest, "no line is longer than the longest");
        for (int entry = begin; entry < end; ++entry, ++met) {
          require(entry == begin || lines.across[entry - 1] < lines.across[entry], "lines ascend");
          require(lines.block_index(head, entry) == place(head, line, lines.across[entry]),
                  "an entry leads to its block");
        }
      }
    }
    require(met == grid.blocks, "the lines hold every block");
  }

  void check(const kops::StripGroups& grouping, int block_strips) const {
    std::int64_t met = 0;
    for (std::int64_t head = 0; head < grid.heads; ++head) {
      for (int rank = 0; rank < grouping.count; ++rank) {
        met += count_meetings(grouping, head, rank, block_strips);
      }
    }
    require(met == grid.blocks * block_strips * block_strips, "the groups hold every block");
  }

  [[nodiscard]] std::int64_t count_meetings(const kops::StripGroups& grouping, std::int64_t head,
                                            int rank, int block_strips) const {
    constexpr int kSlots = kops::Step::kSlots;
    const kops::Group& group = grouping.group(head, rank);
    std::int64_t met = 0;
    for (int step = group.first_step; step < group.first_step + group.step_count; ++step) {
      for (std::uint32_t mask = grouping.masks[step]; mask != 0; mask &= mask - 1, ++met) {
        const int bit = std::countr_zero(mask);
        const int member = group.members[bit / kSlots];
        const int strip = grouping.steps[step].strips[bit % kSlots];
        require(member != kops::kNoStrip && strip != kops::kNoStrip &&
                    place(head, member / block_strips, strip / block_strips) != Grid::kAbsent,
                "a mask names only kept blocks");
        require(grouping.place(head, member) == rank * grouping.height + bit / kSlots,
                "a strip is in one group");
      }
    }
    return met;
  }
};

void check_plan(const kops::LayoutPlan& plan, const Grid& grid) {
  for (const bool by_column : {false, true}) {
    const kops::LayoutWalk& walk = by_column ? plan.by_column : plan.by_row;
    const WalkCheck checker{grid, by_column};
    checker.check(walk.lines);
    for (const kops::StripGroups& grouping : walk.groupings) {
      checker.check(grouping, plan.block_size() / kops::kStripRows);
    }
  }
  for (std::int64_t line = 0; line < grid.heads * grid.rows; ++line) {
    const std::int64_t head = line / grid.rows, row = line % grid.rows;
    for (std::int64_t column = 0; column < grid.columns; ++column) {
      const bool kept = grid.place(head, row, column) != Grid::kAbsent;
      require(plan.grid.has_block(head, row, column) == kept, "the bits are the grid's");
    }
  }
}

void check_description(Arguments& args, const kops_layout* layout, const Grid& grid,
                       std::int64_t block_size) {
  const kops_layout_info expected{
      0, block_size, layout->info().shared, grid.heads, grid.rows, grid.columns, grid.blocks};
  kops_layout_info* info = args.sized(kops_layout_info{});
  const auto describe = [&] { return kops_layout_describe(layout, info); };
  if (checked_status("kops_layout_describe", describe) != KOPS_OK) {
    return require(!args.valid(), "a layout can be described");
  }
  require(std::memcmp(&info->block_size, &expected.block_size,
                      sizeof(expected) - sizeof(expected.struct_size)) == 0,
          "the description is the grid's");
}

/// Whether the library must refuse the grid for its shape alone, before it reads a cell.
bool is_beyond_limits(const DLTensor& grid) {
  if (grid.ndim < 2 || grid.ndim > 3 || grid.shape == nullptr) return true;
  const std::span shape(grid.shape, grid.ndim);
  double cells = 1;
  for (const std::int64_t extent : shape) {
    cells *= static_cast<double>(extent);
  }
  return cells > 0x1p32 || std::ranges::min(shape) < 0 || std::ranges::max(shape.last(2)) > 1 << 20;
}

void fuzz(Choices choices) {
  Arguments args(choices, choices.one_in(8) ? Mood::wild : Mood::flawed);
  Shape shape{args.length(), args.length()};
  if (choices.coin()) shape.insert(shape.begin(), args.count());
  const std::int64_t count = times(times(shape[0], shape[1]), shape.size() == 3 ? shape[2] : 1);
  const DLDataType type{choices.pick<std::uint8_t>({kDLUInt, kDLInt, kBool.code}),
                        choices.pick<std::uint8_t>({8, 8, 16, 32, 64}), 1};
  const std::int64_t block_size = args.integer(16 << choices.up_to(3));
  const Shape cells = draw_cells(choices, count > 1 << 16 ? 0 : count, shape.back() % 4096);
  const DLTensor* grid = args.integers(shape, type, cells);
  if (!args.backed() && !is_beyond_limits(*grid)) return;

  kops_layout* layout = nullptr;
  args.memory.remember();
  const kops_status status = checked_status(
      "kops_layout_create", [&] { return kops_layout_create(grid, block_size, &layout); });
  require(status != KOPS_ERR_NO_MEMORY, "a grid is refused before it is planned");
  require(args.memory.is_unchanged(), "a grid is only read");
  require((layout != nullptr) == (status == KOPS_OK), "a layout is written just on success");
  if (layout == nullptr) return require(!args.valid(), "a valid grid is planned");

  const Grid given(*grid);
  check_plan(layout->on_host(), given);
  check_description(args, layout, given, block_size);
  kops_layout_destroy(layout);
}

}  // namespace
}  // namespace kops_fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kops_fuzz::fuzz(kops_fuzz::Choices({data, size}));
  return 0;
}
