#include "memory.hpp"

#include <cstdlib>
#include <cstring>
#include <functional>

#include "support/random.hpp"

namespace kops_fuzz {
namespace {

constexpr std::int64_t kMaxElements = 1 << 16;
constexpr std::int64_t kMaxBytes = 1 << 20;

std::int64_t element_size(const DLTensor& tensor) {
  return (tensor.dtype.bits * tensor.dtype.lanes + 7) / 8;
}

Shape strides_of(const DLTensor& tensor) {
  if (tensor.strides != nullptr) return {tensor.strides, tensor.strides + tensor.ndim};
  Shape strides(tensor.ndim, 1);
  for (int axis = tensor.ndim - 2; axis >= 0; --axis) {
    strides[axis] = strides[axis + 1] * tensor.shape[axis + 1];
  }
  return strides;
}

}  // namespace

std::optional<Footprint> footprint_of(const DLTensor& tensor) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) return std::nullopt;
  const std::span shape(tensor.shape, tensor.ndim);
  // The other axes of an empty tensor count too, since a call may still loop over them.
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || extent > kMaxElements / count) return std::nullopt;
    count *= std::max<std::int64_t>(extent, 1);
  }
  if (std::ranges::count(shape, 0) != 0) return Footprint{};

  const Shape strides = strides_of(tensor);
  Footprint footprint{0, element_size(tensor)};
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (shape[axis] == 1) continue;
    if (strides[axis] < -kMaxBytes || strides[axis] > kMaxBytes) return std::nullopt;
    const std::int64_t reach = (shape[axis] - 1) * strides[axis] * element_size(tensor);
    footprint.before += std::max<std::int64_t>(-reach, 0);
    footprint.size += std::abs(reach);
  }
  return footprint.size <= kMaxBytes ? std::optional(footprint) : std::nullopt;
}

std::vector<Byte*> elements_of(const DLTensor& tensor) {
  if (tensor.data == nullptr || footprint_of(tensor).value_or(Footprint{}).size == 0) return {};
  const Shape strides = strides_of(tensor);
  std::vector elements{static_cast<Byte*>(tensor.data) + tensor.byte_offset};
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const std::size_t inner = elements.size();
    elements.resize(inner * tensor.shape[axis]);
    for (std::size_t i = inner; i < elements.size(); ++i) {
      elements[i] = elements[i - inner] + strides[axis] * element_size(tensor);
    }
  }
  return elements;
}

std::span<Byte> Memory::allocate(std::size_t size) {
  return pieces_.emplace_back(size);
}

void Memory::remember() {
  remembered_ = pieces_;
}

bool Memory::is_unchanged() const {
  return pieces_ == remembered_;
}

Bytes Memory::take_result(const DLTensor& output) {
  const std::vector<Byte*> elements = elements_of(output);
  if (elements.empty()) return {};
  const auto holds_it = [&](const Bytes& piece) {
    return std::less_equal<const Byte*>()(piece.data(), elements[0]) &&
           std::less<const Byte*>()(elements[0], piece.data() + piece.size());
  };
  const auto piece = std::ranges::find_if(pieces_, holds_it);
  const Bytes& before = remembered_[piece - pieces_.begin()];

  const std::int64_t size = element_size(output);
  Bytes result(elements.size() * size);
  for (std::size_t i = 0; i < elements.size(); ++i) {
    std::memcpy(&result[i * size], elements[i], size);
    std::memcpy(elements[i], &before[elements[i] - piece->data()], size);
  }
  return result;
}

void fill(std::span<Byte> bytes, std::uint64_t seed, bool any_bits) {
  // Whichever byte holds an exponent's top bit, that bit is clear.
  const std::uint64_t kept_bits = any_bits ? ~std::uint64_t{0} : 0xbfbfbfbfbfbfbfbf;
  kops_test::Random random(seed);
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(kept_bits)) {
    const std::uint64_t word = random.bits() & kept_bits;
    std::memcpy(&bytes[at], &word, std::min(sizeof(word), bytes.size() - at));
  }
}

}  // namespace kops_fuzz
