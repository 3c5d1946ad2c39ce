#include "cuda/tile/tensor_map.hpp"

#include <cudaTypedefs.h>

#include <array>

#include "core/error.hpp"
#include "cuda/recent.hpp"
#include "cuda/runtime.hpp"

namespace kops::cuda {
namespace {

constexpr std::size_t kMaxAxes = 5;

CUtensorMap encode_anew(CUtensorMapDataType type, void* data, std::span<const cuuint64_t> sizes,
                        std::span<const cuuint64_t> pitches, std::span<const cuuint32_t> box) {
  static const auto encode =
      driver_function<PFN_cuTensorMapEncodeTiled_v12000>("cuTensorMapEncodeTiled");
  constexpr std::array<cuuint32_t, kMaxAxes> kEveryElement{1, 1, 1, 1, 1};

  CUtensorMap map{};
  const CUresult result =
      encode(&map, type, sizes.size(), data, sizes.data(), pitches.data(), box.data(),
             kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    fail(KOPS_ERR_DEVICE, "encoding a tensor map failed with driver error ",
         static_cast<int>(result));
  }
  return map;
}

}  // namespace

CUtensorMap encode_tensor_map(CUtensorMapDataType type, void* data,
                              std::span<const cuuint64_t> sizes,
                              std::span<const cuuint64_t> pitches,
                              std::span<const cuuint32_t> box) {
  // A map depends on these alone, and allocators hand out the same addresses again and again.
  std::array<std::uint64_t, 1 + 2 * kMaxAxes> key{reinterpret_cast<std::uint64_t>(data)};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    key[1 + 2 * axis] = sizes[axis] << 16 | box[axis];  // a box is at most 256 wide
    key[2 + 2 * axis] = axis == 0 ? std::uint64_t{type} : pitches[axis - 1];
  }
  return recent(key, [&] { return encode_anew(type, data, sizes, pitches, box); });
}

}  // namespace kops::cuda
