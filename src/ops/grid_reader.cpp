#include "ops/grid_reader.hpp"

#include <bit>
#include <cstring>
#include <optional>

#include "core/error.hpp"
#include "ops/dlpack_reader.hpp"

namespace kops::ops {
namespace {

using layout::BitMatrix;

// These keep every index of a plan within an int, and planning within seconds.
constexpr std::int64_t kMaxSide = std::int64_t{1} << 20;
constexpr std::int64_t kMaxLines = std::int64_t{1} << 24;
constexpr std::int64_t kMaxCells = std::int64_t{1} << 32;
constexpr std::int64_t kMaxKept = std::int64_t{1} << 28;

/// A grid of any integer type, seen as [head, row, column].
struct Grid {
  const std::byte* data;
  DLDataType type;
  Dims shape, strides;
  bool shared;
};

void check_place_and_type(const DLTensor& given) {
  if (!is_on_host(given.device)) {
    invalid("grid: expected a tensor on the CPU, got DLPack device type ",
            device_type_of(given.device));
  }
  const auto [code, bits, lanes] = given.dtype;
  const bool integral = code == kDLInt || code == kDLUInt || code == kBoolCode;
  if (!integral || lanes != 1 || bits < 8 || bits > 64 || !std::has_single_bit(bits)) {
    invalid("grid: expected bool or an integer type, got DLPack code ", code, " with ", bits,
            " bits and ", lanes, " lanes");
  }
}

Grid checked_grid(const DLTensor* given) {
  if (given == nullptr) invalid("grid: expected a tensor, got NULL");
  check_place_and_type(*given);
  DLTensor as_bytes = *given;  // no operation takes every integer type, so nor does the reader
  as_bytes.dtype = {kDLUInt, 8, 1};
  const Tensor tensor = read_tensor("grid", as_bytes);
  if (tensor.rank() != 2 && tensor.rank() != 3) {
    invalid("grid: expected shape [rows, columns] or [H, rows, columns], got ", tensor.shape);
  }
  expect_memory(tensor);

  const bool shared = tensor.rank() == 2;
  const Dims shape{shared ? 1 : tensor.shape[0], tensor.shape[-2], tensor.shape[-1]};
  const std::int64_t side = std::max({shape[1], shape[2], std::int64_t{1}});
  const std::int64_t heads = std::max<std::int64_t>(shape[0], 1);  // one is planned even for none
  if (side > kMaxSide || heads > kMaxLines / side || heads * shape[1] * shape[2] > kMaxCells) {
    unsupported(
        "grid: expected at most 2^20 blocks a side, 2^24 rows or columns over all heads "
        "and 2^32 cells, got shape ",
        tensor.shape);
  }
  const Dims strides{shared ? 0 : tensor.strides[0], tensor.strides[-2], tensor.strides[-1]};
  return {tensor.data, given->dtype, shape, strides, shared};
}

template <class Cell>
Cell read_cell(const Grid& grid, std::int64_t offset) {
  Cell value = 0;
  std::memcpy(&value, grid.data + offset * std::int64_t{sizeof(Cell)}, sizeof(Cell));
  return value;
}

/// For a row that holds something other than 0 and 1.
template <class Cell>
[[noreturn]] void refuse_row(const Grid& grid, std::int64_t head, int row) {
  std::int64_t offset = head * grid.strides[0] + row * grid.strides[1];
  int column = 0;
  for (; read_cell<Cell>(grid, offset) <= 1 && column + 1 < grid.shape[2]; ++column) {
    offset += grid.strides[2];
  }
  const Cell value = read_cell<Cell>(grid, offset);
  invalid("grid[", grid.shared ? "" : concat(head, ", "), row, ", ", column,
          "]: expected 0 or 1, got ",
          grid.type.code == kDLInt ? concat(static_cast<std::make_signed_t<Cell>>(value))
                                   : concat(value));
}

/// The bits of `count` cells from `offset` on, or nothing if one is neither 0 nor 1.
template <class Cell>
std::optional<layout::Word> read_word(const Grid& grid, std::int64_t offset, int count) {
  const std::int64_t step = grid.strides[2];
  layout::Word word = 0;
  layout::Word stray_bits = 0;
  int column = 0;
  if (sizeof(Cell) == 1 && step == 1) {
    // The multiplication gathers the low bits of eight bytes in the top one.
    for (; column + 8 <= count; column += 8) {
      layout::Word cells = 0;
      std::memcpy(&cells, grid.data + offset + column, sizeof(cells));
      stray_bits |= cells & ~0x0101010101010101U;
      word |= cells * 0x0102040810204080U >> 56 << column;
    }
  }
  for (; column < count; ++column) {
    const layout::Word cell = read_cell<Cell>(grid, offset + column * step);
    stray_bits |= cell >> 1;
    word |= cell << column;
  }
  return stray_bits == 0 ? std::optional(word) : std::nullopt;
}

/// Calls visit(row, first column, word) over one head.
template <class Cell, class Visit>
void visit_cells(const Grid& grid, std::int64_t head, const Visit& visit) {
  const auto rows = static_cast<int>(grid.shape[1]);
  const auto columns = static_cast<int>(grid.shape[2]);
  for (int row = 0; row < rows; ++row) {
    const std::int64_t start = head * grid.strides[0] + row * grid.strides[1];
    for (int first = 0; first < columns; first += layout::kWordBits) {
      const auto word = read_word<Cell>(grid, start + first * grid.strides[2],
                                        std::min(layout::kWordBits, columns - first));
      if (!word) refuse_row<Cell>(grid, head, row);
      visit(row, first, *word);
    }
  }
}

template <class Visit>
void for_each_word(const Grid& grid, std::int64_t head, const Visit& visit) {
  switch (grid.type.bits) {
    case 8: return visit_cells<std::uint8_t>(grid, head, visit);
    case 16: return visit_cells<std::uint16_t>(grid, head, visit);
    case 32: return visit_cells<std::uint32_t>(grid, head, visit);
    default: return visit_cells<std::uint64_t>(grid, head, visit);
  }
}

void expect_few_enough(std::int64_t kept) {
  if (kept <= kMaxKept) return;
  unsupported("grid: expected at most 2^28 kept blocks, got at least ", kept);
}

BitMatrix empty_head(const Grid& grid) {
  return {static_cast<int>(grid.shape[1]), static_cast<int>(grid.shape[2])};
}

BitMatrix read_head(const Grid& grid, std::int64_t head) {
  // A head that could be too full is counted first, so that refusing it takes no memory.
  if (grid.shape[1] * grid.shape[2] > kMaxKept) {
    std::int64_t kept = 0;
    for_each_word(grid, head, [&](int /*row*/, int /*first*/, layout::Word word) {
      expect_few_enough(kept += std::popcount(word));
    });
  }
  BitMatrix matrix = empty_head(grid);
  for_each_word(grid, head,
                [&](int row, int first, layout::Word word) { matrix.word(row, first) = word; });
  return matrix;
}

}  // namespace

GridBits read_grid(const DLTensor* given) {
  const Grid grid = checked_grid(given);
  GridBits result{.shared = grid.shared, .heads = grid.shape[0], .blocks = 0, .planned = {}};
  std::vector<BitMatrix>& planned = result.planned;
  planned.push_back(result.heads > 0 ? read_head(grid, 0) : empty_head(grid));
  result.blocks = layout::count_bits(planned.front().words());
  if (grid.strides[0] == 0) {
    result.blocks *= result.heads;
    return result;
  }

  // Repeated grids are common, so heads are only kept once one differs from the first.
  for (std::int64_t head = 1; head < result.heads; ++head) {
    BitMatrix matrix = read_head(grid, head);
    result.blocks += layout::count_bits(matrix.words());
    if (planned.size() == 1 && matrix == planned.front()) continue;
    expect_few_enough(result.blocks);
    planned.resize(head, planned.front());
    planned.push_back(std::move(matrix));
  }
  return result;
}

}  // namespace kops::ops
