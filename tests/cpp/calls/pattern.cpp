#include "calls/pattern.hpp"

#include <algorithm>
#include <stdexcept>

#include "support/layout.hpp"
#include "support/random.hpp"
#include "support/types.hpp"

namespace kops_test {

std::int64_t Pattern::ones() const {
  return std::ranges::count(cells, 1);
}

std::string Pattern::description() const {
  return text(" layout=", listed(shape), "/block", block_size, "/ones", ones());
}

Shape Pattern::sparse_shape(std::int64_t batch, std::int64_t heads) const {
  return {batch, (shared() ? heads : 1) * ones(), block_size, block_size};
}

Shape Pattern::dense_shape(std::int64_t batch, std::int64_t heads) const {
  return {batch, heads_or(heads), rows() * block_size, columns() * block_size};
}

Shape Pattern::dense_positions(std::int64_t batch, std::int64_t heads) const {
  const std::int64_t width = columns() * block_size;
  Shape positions;
  positions.reserve(count_of(sparse_shape(batch, heads)));
  // Block rows count through all entries and heads.
  for (std::int64_t row = 0; row < batch * heads_or(heads) * rows(); ++row) {
    for (std::int64_t column = 0; column < columns(); ++column) {
      if (!has_block(row / rows() % heads_or(heads), row % rows(), column)) continue;
      for (std::int64_t i = 0; i < block_size; ++i) {
        for (std::int64_t j = 0; j < block_size; ++j) {
          positions.push_back((row * block_size + i) * width + column * block_size + j);
        }
      }
    }
  }
  return positions;
}

Pattern pattern_where(std::int64_t block_size, const Shape& shape, const BlockRule& keeps) {
  Pattern pattern{block_size, shape};
  for (std::int64_t head = 0; head < pattern.heads_or(1); ++head) {
    for (std::int64_t row = 0; row < pattern.rows(); ++row) {
      for (std::int64_t column = 0; column < pattern.columns(); ++column) {
        pattern.cells.push_back(keeps(head, row, column) ? 1 : 0);
      }
    }
  }
  return pattern;
}

Pattern full_pattern(std::int64_t block_size, const Shape& shape) {
  return {block_size, shape, std::vector<std::uint8_t>(count_of(shape), 1)};
}

Pattern empty_pattern(std::int64_t block_size, const Shape& shape) {
  return {block_size, shape, std::vector<std::uint8_t>(count_of(shape), 0)};
}

Pattern random_pattern(std::int64_t block_size, const Shape& shape, double density,
                       std::uint64_t seed) {
  Random random(seed, count_of(shape));
  return pattern_where(block_size, shape,
                       [&](auto, auto, auto) { return random.uniform(0, 1) < density; });
}

Pattern gapped_pattern(std::int64_t block_size, const Shape& shape) {
  return pattern_where(block_size, shape, [](auto head, auto row, auto column) {
    return head != 1 && row % 3 != 1 && column % 3 != 0 && (head + row + column) % 7 != 6;
  });
}

Pattern global_pattern(std::int64_t block_size, const Shape& shape) {
  return pattern_where(block_size, shape, [](auto head, auto row, auto column) {
    return row == column || row == head || column == head;
  });
}

Pattern strided_pattern(std::int64_t block_size, const Shape& shape, std::int64_t period) {
  return pattern_where(block_size, shape, [=](auto head, auto row, auto column) {
    return (head + row) % period == column % period;
  });
}

Shape small_grid(std::int64_t block_size) {
  switch (block_size) {
    case 16: return {11, 13};
    case 32: return {7, 5};
    case 64: return {3, 4};
    default: return {3, 2};
  }
}

Shape small_grid(std::int64_t block_size, std::int64_t heads) {
  Shape shape = small_grid(block_size);
  shape.insert(shape.begin(), heads);
  return shape;
}

LayoutHandle create_layout(const DLTensor* grid, std::int64_t block_size) {
  kops_layout* layout = nullptr;
  const kops_status status = kops_layout_create(grid, block_size, &layout);
  if (status != KOPS_OK) throw std::runtime_error(text("status ", status, ": ", kops_last_error()));
  return {layout, kops_layout_destroy};
}

LayoutHandle create_layout(const Pattern& pattern) {
  // The copy is gone before any call, so a layout that kept its grid would be found out.
  Pattern copy = pattern;
  const DLTensor grid{.data = copy.cells.data(),
                      .device = {kDLCPU, 0},
                      .ndim = static_cast<int>(copy.shape.size()),
                      .dtype = dlpack_type(Type::boolean),
                      .shape = copy.shape.data()};
  return create_layout(&grid, pattern.block_size);
}

}  // namespace kops_test
