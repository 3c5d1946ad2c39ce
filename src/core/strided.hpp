// How problems describe memory to kernels. Everything here can be passed to a CUDA kernel.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/dtype.hpp"
#include "core/portable.hpp"
#include "core/tensor.hpp"

namespace kops {

/// An array of `Rank` axes. Strides count elements, may be negative, and are zero on axes of size
/// 1. `data` is null when the operand is absent, and need not be aligned, not even to its type.
template <int Rank>
struct Strided {
  std::byte* data = nullptr;
  DType dtype = DType::f32;
  std::array<std::int64_t, Rank> stride{};
  /// Whether the operand was given. `data` cannot tell: it may be null in a dry run.
  bool present = false;

  KOPS_HOST_DEVICE explicit operator bool() const { return present; }

  /// How many elements from `data` an element lies. Indices left out at the end are zero.
  template <class... Index>
  [[nodiscard]] KOPS_HOST_DEVICE std::int64_t offset_of(Index... index) const {
    static_assert(sizeof...(Index) <= Rank);
    std::int64_t offset = 0;
    [[maybe_unused]] int axis = 0;
    ((offset += static_cast<std::int64_t>(index) * stride[axis++]), ...);
    return offset;
  }

  template <class... Index>
  [[nodiscard]] KOPS_HOST_DEVICE std::byte* at(Index... index) const {
    return data + offset_of(index...) * size_of(dtype);
  }

  /// For a kernel that knows the type, and has checked the alignment.
  template <class T, class... Index>
  [[nodiscard]] KOPS_HOST_DEVICE T* typed_at(Index... index) const {
    return reinterpret_cast<T*>(data) + offset_of(index...);
  }

  /// The same array, starting `elements` further on.
  [[nodiscard]] KOPS_HOST_DEVICE Strided shifted(std::int64_t elements) const {
    return {data + elements * size_of(dtype), dtype, stride, present};
  }
};

/// With its last two axes swapped.
template <int Rank>
KOPS_HOST_DEVICE Strided<Rank> transposed(const Strided<Rank>& array) {
  Strided<Rank> result = array;
  result.stride[Rank - 2] = array.stride[Rank - 1];
  result.stride[Rank - 1] = array.stride[Rank - 2];
  return result;
}

/// Reads an int32 or int64 at any alignment.
KOPS_HOST_DEVICE std::int64_t load_index(const std::byte* address, DType dtype) {
  if (dtype == DType::i64) {
    std::int64_t wide = 0;
    std::memcpy(&wide, address, sizeof(wide));
    return wide;
  }
  std::int32_t narrow = 0;
  std::memcpy(&narrow, address, sizeof(narrow));
  return narrow;
}

/// The loops around an operation's innermost work, for `Operands` arrays that advance together.
/// Outermost axis first, with no axis of size 1, and neighbours merged wherever strides allow.
template <int Operands>
struct LoopNest {
  using Offsets = std::array<std::int64_t, Operands>;

  int rank = 0;
  /// The product of the extents.
  std::int64_t count = 1;
  std::array<std::int64_t, kMaxRank> extent{};
  /// stride[axis][operand], in elements.
  std::array<Offsets, kMaxRank> stride{};

  /// Each operand's offset in elements at iteration `index`.
  [[nodiscard]] KOPS_HOST_DEVICE Offsets offsets(std::int64_t index) const {
    Offsets result{};
    for (int axis = rank - 1; axis >= 0; --axis) {
      const std::int64_t outer = axis == 0 ? 0 : index / extent[axis];
      const std::int64_t position = index - outer * extent[axis];
      for (int operand = 0; operand < Operands; ++operand) {
        result[operand] += position * stride[axis][operand];
      }
      index = outer;
    }
    return result;
  }

  /// Removes the innermost loop. The nest must have one.
  void pop() {
    --rank;
    count /= extent[rank];
  }
};

}  // namespace kops
