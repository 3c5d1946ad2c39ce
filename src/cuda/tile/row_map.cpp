#include "cuda/tile/row_map.hpp"

#include "cuda/tile/tensor_map.hpp"

namespace kops::cuda {
namespace {

constexpr int kRank = 5;
constexpr std::int64_t kElementBytes = 2;
constexpr cuuint32_t kSlabColumns = 64;

}  // namespace

const char* reject_row_maps(std::initializer_list<RowTensor> tensors) {
  for (const auto& [tensor, extents] : tensors) {
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t bytes = tensor.stride[axis] * kElementBytes;
      if (extents[axis] > 1 && !is_mappable_pitch(bytes)) {
        return "a stride is zero, negative or too large for TMA";
      }
    }
  }
  return nullptr;
}

CUtensorMap make_row_map(const RowTensor& rows, int tile_rows) {
  const Strided<4>& tensor = rows.array;
  const auto& extents = rows.extents;
  const auto extent = [&](int axis) { return static_cast<cuuint64_t>(extents[axis]); };
  const auto pitch = [&](int axis) {
    return static_cast<cuuint64_t>(extents[axis] > 1 ? tensor.stride[axis] * kElementBytes : 16);
  };
  const auto box_rows = static_cast<cuuint32_t>(tile_rows);

  const std::array<cuuint64_t, kRank> sizes{extent(3), box_rows, extent(1), extent(2), extent(0)};
  const std::array<cuuint64_t, kRank - 1> pitches{pitch(1), pitch(1), pitch(2), pitch(0)};
  const std::array<cuuint32_t, kRank> box{kSlabColumns, box_rows, 1, 1, 1};
  return encode_tensor_map(CU_TENSOR_MAP_DATA_TYPE_UINT16, tensor.data, sizes, pitches, box);
}

}  // namespace kops::cuda
