// The 0/1 grids of block-sparse calls. The tests call one a pattern, since a Layout is strides.
#pragma once

#include <kops/kops.h>

#include <array>
#include <functional>
#include <memory>

#include "support/text.hpp"

namespace kops_test {

inline constexpr std::array<std::int64_t, 4> kBlockSizes{16, 32, 64, 128};

struct Pattern {
  std::int64_t block_size = 16;
  /// [rows, columns], or [heads, rows, columns].
  Shape shape;
  /// In row-major order.
  std::vector<std::uint8_t> cells;

  [[nodiscard]] bool shared() const { return shape.size() == 2; }
  [[nodiscard]] std::int64_t heads_or(std::int64_t heads) const {
    return shared() ? heads : shape[0];
  }
  [[nodiscard]] std::int64_t rows() const { return shape.end()[-2]; }
  [[nodiscard]] std::int64_t columns() const { return shape.back(); }
  [[nodiscard]] bool has_block(std::int64_t head, std::int64_t row, std::int64_t column) const {
    return cells.at(((shared() ? 0 : head) * rows() + row) * columns() + column) != 0;
  }
  [[nodiscard]] std::int64_t ones() const;
  [[nodiscard]] std::string description() const;

  /// The shape of a sparse tensor, and that of the dense one that it stands for. `heads` counts
  /// only when the pattern is shared.
  [[nodiscard]] Shape sparse_shape(std::int64_t batch, std::int64_t heads) const;
  [[nodiscard]] Shape dense_shape(std::int64_t batch, std::int64_t heads) const;
  /// For each element of the sparse tensor, its row-major position in the dense one.
  [[nodiscard]] Shape dense_positions(std::int64_t batch, std::int64_t heads) const;
};

/// Takes the head, the block row and the block column.
using BlockRule = std::function<bool(std::int64_t, std::int64_t, std::int64_t)>;

Pattern pattern_where(std::int64_t block_size, const Shape& shape, const BlockRule& keeps);
Pattern full_pattern(std::int64_t block_size, const Shape& shape);
Pattern empty_pattern(std::int64_t block_size, const Shape& shape);
Pattern random_pattern(std::int64_t block_size, const Shape& shape, double density = 0.5,
                       std::uint64_t seed = 0);
/// Mostly full, but head 1, every third row from 1 and every third column from 0 are empty.
Pattern gapped_pattern(std::int64_t block_size, const Shape& shape);
/// The diagonal, and in head h all of row h and of column h.
Pattern global_pattern(std::int64_t block_size, const Shape& shape);
/// Rows whose indices are `period` apart are alike, and so are such columns.
Pattern strided_pattern(std::int64_t block_size, const Shape& shape, std::int64_t period);

/// A rectangular grid of a few hundred elements a side, for `heads` heads or for all.
Shape small_grid(std::int64_t block_size);
Shape small_grid(std::int64_t block_size, std::int64_t heads);

using LayoutHandle = std::shared_ptr<kops_layout>;

/// Throws, with the library's message, unless it succeeds.
LayoutHandle create_layout(const DLTensor* grid, std::int64_t block_size);
LayoutHandle create_layout(const Pattern& pattern);

}  // namespace kops_test
