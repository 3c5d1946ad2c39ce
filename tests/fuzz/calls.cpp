#include "calls.hpp"

#include "oracle.hpp"
#include "support/random.hpp"

namespace kops_fuzz {

Call draw_call(Arguments& args) {
  // Those with the most options come twice.
  const auto draw =
      args.choices.pick({draw_matmul, draw_add, draw_softmax, draw_softmax_backward, draw_attention,
                         draw_attention_backward, draw_merge_attention, draw_append_kv,
                         draw_sparse_product, draw_sparse_softmax, draw_sparse_softmax_backward,
                         draw_matmul, draw_attention, draw_attention_backward});
  return draw(args);
}

DLDataType draw_float(Arguments& args) {
  return args.choices.pick({kF32, kBf16, kF16, kF64});
}

Shape draw_broadcast(Arguments& args, Shape shape) {
  if (!args.choices.coin()) return shape;
  for (std::int64_t& extent : shape) {
    if (args.choices.one_in(3)) extent = 1;
  }
  while (!shape.empty() && shape.front() == 1 && args.choices.coin()) {
    shape.erase(shape.begin());
  }
  return shape;
}

DLTensor* draw_bias(Arguments& args, const Shape& shape, DLDataType result) {
  if (!args.choices.one_in(4)) return nullptr;
  const DLDataType type = args.choices.pick({result, kF32});
  return args.input(draw_broadcast(args, shape), type);
}

DLTensor* draw_mask(Arguments& args, const Shape& shape) {
  if (!args.choices.one_in(4)) return nullptr;
  const DLDataType type = args.choices.pick({kBool, kU8});
  return args.input(draw_broadcast(args, shape), type);
}

kops_optional_f64 draw_factor(Arguments& args) {
  return {args.choices.any_real(), args.choices.one_in(4) ? 1 : 0};
}

std::int64_t draw_block_size(Arguments& args) {
  return args.choices.pick({16, 16, 16, 32, 32, 32, 64, 128});
}

const kops_layout* draw_layout(Arguments& args, std::optional<std::int64_t> heads,
                               std::int64_t rows, std::int64_t columns, std::int64_t block_size) {
  Shape shape{rows, columns};
  if (heads) shape.insert(shape.begin(), *heads);
  DLTensor grid{.device = {kDLCPU, 0},
                .ndim = static_cast<int>(shape.size()),
                .dtype = kU8,
                .shape = shape.data()};
  const std::optional<Footprint> footprint = footprint_of(grid);
  if (!footprint || footprint->size > 4096) return nullptr;

  std::vector<std::uint8_t> cells(footprint->size);
  kops_test::Random random(args.choices.byte());
  const std::int64_t quarters = args.choices.pick({2, 4, 1, 3, 0});
  for (std::uint8_t& cell : cells) {
    cell = random.between(0, 3) < quarters ? 1 : 0;
  }
  grid.data = cells.data();
  kops_layout* layout = nullptr;
  require(kops_layout_create(&grid, block_size, &layout) == KOPS_OK, "a sound grid is planned");
  return args.adopt(layout);
}

}  // namespace kops_fuzz
