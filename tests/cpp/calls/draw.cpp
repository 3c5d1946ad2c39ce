#include "calls/draw.hpp"

#include <bit>

namespace kops_test {
namespace {

std::int64_t round_up(std::int64_t size, std::int64_t unit) {
  return (size + unit - 1) / unit * unit;
}

std::int64_t draw_allowance(Random& random) {
  constexpr std::int64_t kMillisecond = 1'000'000;
  if (random.one_in(32)) return 80 * kMillisecond;
  return random.pick({kMillisecond / 4, 2 * kMillisecond, 5 * kMillisecond, 12 * kMillisecond});
}

}  // namespace

Draw::Draw(std::uint64_t seed)
    : Random(seed), oddness_(pick({0.0, 0.0, 0.12, 0.65})), allowance_(draw_allowance(*this)) {}

bool Draw::odd() {
  return uniform(0, 1) < oddness_;
}

Shape Draw::sizes(const Shape& largest,
                  const std::function<std::int64_t(const Shape&)>& nanoseconds) {
  Shape sizes;
  for (const std::int64_t limit : largest) {
    sizes.push_back(between(1, limit));
  }
  while (nanoseconds(sizes) > allowance_) {
    // A size has a ticket for each time that it can be halved, so that short axes survive too.
    Shape tickets;
    for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      tickets.insert(tickets.end(), std::bit_width<std::uint64_t>(sizes[axis] - 1), axis);
    }
    if (tickets.empty()) break;
    std::int64_t& size = sizes[pick(tickets)];
    size = between((size + 3) / 4, (size + 1) / 2);
  }
  return sizes;
}

std::int64_t Draw::extent(std::int64_t size) {
  if (one_in(100)) return 0;
  if (size < 8 || !one_in(3)) return size;
  const auto tile = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(size));
  const std::int64_t edge = size - size % std::min<std::int64_t>(tile, 128);
  return edge + between(-1, 1);
}

std::int64_t Draw::extent(std::int64_t size, std::int64_t unit) {
  return odd() ? extent(size) : round_up(size, unit);
}

Type Draw::tensor_core_type() {
  // f32 has the tightest bound among the types that most kernels take, so it comes more often.
  if (odd() || one_in(6)) return pick({Type::f32, Type::f32, Type::f64});
  return pick(kHalfTypes);
}

Layout Draw::output_layout() {
  if (!odd()) {
    return pick({Layout{}, Layout{}, Layout{.null_strides = true}, kHeadsFirst,
                 Layout{.padding = 16}, Layout{.offset = 16}, Layout{.odd_unit_strides = true}});
  }
  if (one_in(2)) return pick(kOutputLayouts);
  return {.swapped_axis = pick({0, -1, -2, -3}),
          .step = pick({1, 1, 1, 2, 3}),
          .padding = pick({0, 0, 1, 4, 8}),
          .reversed_axis = pick({0, 0, 0, -1, -2, -3, -4}),
          .offset = pick({0, 0, 1, 2, 4, 8}),
          .misalignment = pick({0, 0, 0, 0, 1, 2}),
          .odd_unit_strides = one_in(2)};
}

Layout Draw::input_layout() {
  Layout layout = output_layout();
  if (odd() && one_in(4) && !layout.null_strides) layout.repeated_axis = pick({-1, -2, -3, -4});
  return layout;
}

Layout Draw::token_layout(const Sequences& sequences) {
  Layout layout = input_layout();
  if ((sequences.starts || sequences.lens) && layout.repeated_axis < -2) layout.repeated_axis = -2;
  return layout;
}

Shape Draw::broadcasting(Shape shape) {
  for (std::int64_t& axis : shape) {
    if (one_in(4)) axis = 1;
  }
  if (one_in(2)) shape.erase(shape.begin(), shape.begin() + between(0, std::ssize(shape)));
  return shape;
}

std::optional<Operand> Draw::bias(const Shape& shape, Type type) {
  if (!one_in(3)) return std::nullopt;
  return Operand{broadcasting(shape), pick({type, type, Type::f32}), input_layout()};
}

std::optional<Operand> Draw::mask(const Shape& shape) {
  if (!one_in(3)) return std::nullopt;
  return Operand{broadcasting(shape), pick({Type::boolean, Type::u8}), input_layout()};
}

Sequences Draw::sequences(std::int64_t count, std::int64_t rows) {
  if (rows == 0) return batched(count, rows);
  const Shape lens = ragged_lengths(count, rows, bits());
  Shape starts;
  for (const std::int64_t length : lens) {
    starts.push_back(between(0, rows - length));
  }
  switch (between(0, 7)) {
    case 0: return right_padded(rows, lens);
    case 1: return left_padded(rows, starts);
    case 2: return padded(rows, starts, lens);
    case 3: return packed(lens, between(0, 2));
    case 4: return scattered(lens);
    default: return batched(count, rows);
  }
}

std::int64_t Draw::block_size() {
  return pick({16, 16, 16, 16, 32, 32, 64, 128});
}

Pattern Draw::pattern(std::int64_t block_size, std::int64_t heads, Shape grid) {
  if (one_in(2)) grid.insert(grid.begin(), heads);
  switch (between(0, 7)) {
    case 0: return full_pattern(block_size, grid);
    case 1: return global_pattern(block_size, grid);
    case 2: return strided_pattern(block_size, grid, between(2, 4));
    default: break;
  }
  const double density = pick({0.2, 0.5, 0.5, 0.9});
  return random_pattern(block_size, grid, density, bits());
}

void hide_some(const Array& logits, std::uint64_t seed) {
  if (!logits) return;
  logits.fill([seed](std::int64_t i) {
    Random random(seed, i);
    return random.one_in(4) ? -kInfinity : random.with_outliers();
  });
}

}  // namespace kops_test
