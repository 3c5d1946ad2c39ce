#include "tune/stand_ins.hpp"

#include "core/error.hpp"

namespace kops::tune {
namespace {

/// Scratch keeps an output's strides, so a few rows of a huge buffer are not worth it.
constexpr std::int64_t kMaxGapBytes = std::int64_t{1} << 30;

/// How far two right results may differ, as a share of the largest: a few roundings of the type.
double tolerance(DType dtype) {
  switch (dtype) {
    case DType::bf16: return 2e-2;
    case DType::f16:
    case DType::f32: return 4e-3;  // f32 may have been multiplied as tf32
    case DType::f64: return 1e-10;
    default: return 0;
  }
}

}  // namespace

StandIns::StandIns(const Device& device, std::span<const Output> originals)
    : device_(device), originals_(originals.begin(), originals.end()) {
  for (const Output& original : originals_) {
    const Tensor& tensor = *original.tensor;
    const ByteRange range = tensor.bytes();
    if (range.size() - tensor.count() * size_of(tensor.dtype) > kMaxGapBytes) {
      fail(KOPS_ERR_NO_MEMORY, tensor.name, " is spread over ", range.size(), " bytes");
    }
    const auto phase =
        reinterpret_cast<std::uintptr_t>(tensor.data + range.begin) % kWorkspaceAlignment;
    buffers_.push_back(make_buffer(device_, phase + range.size() + 1));
    origins_.push_back(tensor ? buffers_.back().get() + phase - range.begin : nullptr);
  }
}

void StandIns::reset() const {
  for (std::size_t i = 0; i < originals_.size(); ++i) {
    const Tensor& tensor = *originals_[i].tensor;
    const ByteRange range = tensor.bytes();
    if (range.size() == 0) continue;
    if (originals_[i].accumulates) {
      device_.copy(origins_[i] + range.begin, tensor.data + range.begin, range.size());
    } else {
      device_.zero(origins_[i] + range.begin, range.size());
    }
  }
}

bool StandIns::agrees_with(const StandIns& reference) const {
  for (std::size_t i = 0; i < originals_.size(); ++i) {
    const Tensor& tensor = *originals_[i].tensor;
    const ByteRange range = tensor.bytes();
    const auto [error, magnitude] =
        device_.compare(tensor.dtype, origins_[i] + range.begin,
                        reference.origins_[i] + range.begin, range.size() / size_of(tensor.dtype));
    if (!(error <= tolerance(tensor.dtype) * magnitude)) return false;
  }
  return true;
}

}  // namespace kops::tune
