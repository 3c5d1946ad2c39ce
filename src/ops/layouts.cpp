#include "core/error.hpp"
#include "layout/layout.hpp"
#include "ops/call.hpp"
#include "ops/grid_reader.hpp"
#include "ops/operations.hpp"

namespace kops::ops {

kops_layout* create_layout(const DLTensor* grid_given, std::int64_t block_size) {
  if (block_size != 16 && block_size != 32 && block_size != 64 && block_size != 128) {
    invalid("block_size: expected 16, 32, 64 or 128, got ", block_size);
  }
  const GridBits grid = read_grid(grid_given);
  return new kops_layout(grid.planned, {.struct_size = sizeof(kops_layout_info),
                                        .block_size = block_size,
                                        .shared = grid.shared ? 1 : 0,
                                        .heads = grid.heads,
                                        .rows = grid.planned.front().lines(),
                                        .columns = grid.planned.front().width(),
                                        .blocks = grid.blocks});
}

void prepare_layout(const kops_layout& layout, const DLDevice& place) {
  Call call("layout_prepare", {});
  call.share_device("device", place);
  layout.prepare(call.device());
}

}  // namespace kops::ops
