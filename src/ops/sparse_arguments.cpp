#include "ops/sparse_arguments.hpp"

#include <cmath>

#include "core/error.hpp"

namespace kops::ops {

const kops_layout& read_layout(Call& call, const kops_layout* given) {
  if (given == nullptr) invalid("layout: expected a layout, got NULL");
  call.note(given->serial());
  return *given;
}

const LayoutPlan& layout_plan(Call& call, const kops_layout& layout) {
  return call.has(KOPS_DRY_RUN) ? layout.on_host() : layout.on(call.device());
}

std::string describe(const kops_layout& layout) {
  const kops_layout_info& info = layout.info();
  const Dims shape =
      info.shared != 0 ? Dims{info.rows, info.columns} : Dims{info.heads, info.rows, info.columns};
  return concat("layout ", shape, " of block size ", info.block_size);
}

Dims four_axes(const Tensor& tensor, const char* meaning) {
  if (tensor.rank() < 2 || tensor.rank() > 4) {
    invalid(tensor.name, ": expected 2 to 4 axes (", meaning, "), got shape ", tensor.shape);
  }
  Dims shape{1, 1, 1, 1};
  for (int axis = -tensor.rank(); axis < 0; ++axis) {
    shape[axis] = tensor.shape[axis];
  }
  return shape;
}

std::int64_t count_sparse_heads(const Tensor& sparse, const kops_layout& layout,
                                std::int64_t otherwise) {
  const kops_layout_info& info = layout.info();
  const Dims shape = four_axes(sparse, "[Z, blocks, block_size, block_size]");
  const bool repeats = info.shared != 0 && info.blocks != 0;
  const bool fits = repeats ? shape[1] % info.blocks == 0 : shape[1] == info.blocks;
  if (!fits || shape[2] != info.block_size || shape[3] != info.block_size) {
    invalid(sparse.name, ": expected shape [Z, ", repeats ? "H * " : "", info.blocks, ", ",
            info.block_size, ", ", info.block_size, "] for ", describe(layout), ", got ",
            sparse.shape);
  }
  if (repeats) return shape[1] / info.blocks;
  return info.shared != 0 ? otherwise : info.heads;
}

void describe_layout(const LayoutPlan& plan, const LayoutWalk& walk, TuningKey& key) {
  const std::int64_t lines = std::max(plan.planned_heads * walk.lines.count, 1);
  const auto eighths = [&](const StripGroups& grouping) {
    return std::lround(8 * plan.fill(grouping));
  };
  key.exact("block", plan.block_size())
      .feature("per_head", plan.planned_heads > 1)
      .size("lines", walk.lines.count)
      .size("mean_line", ceil_div<std::int64_t>(plan.blocks, lines))
      .size("longest_line", walk.lines.longest)
      .exact("fill", concat(eighths(walk.groupings[0]), "/", eighths(walk.groupings[1])));
}

}  // namespace kops::ops
