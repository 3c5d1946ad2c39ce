// Prepares the operands of a product for the microkernel, with or without dot instructions.
#pragma once

#include <cstdint>

#include "cpu/host.hpp"
#include "cpu/matrices.hpp"
#include "cpu/tile.hpp"

namespace kops::cpu {

/// The elements that the processor's dot instruction for this type takes at once, or 1.
inline std::int64_t dot_group(DType dtype) {
  if (dtype == DType::bf16) return simd<float>().dots.group;
  return dtype == DType::i8 ? simd<std::int32_t>().dots.group : 1;
}

/// Configs that use dot instructions begin with this.
inline const char* config_prefix(std::int64_t group) {
  return group > 1 ? "dot_" : "";
}

/// `group` is dot_group() of the operands' type, or 1 to do without dot instructions.
template <class T>
class Packing {
 public:
  explicit Packing(std::int64_t group) : products_(simd<T>()), group_(group) {}

  /// The rows that a right operand of this depth takes.
  [[nodiscard]] std::int64_t words(std::int64_t depth) const {
    return group_ == 1 ? depth : ceil_div(depth, group_);
  }

  /// The corner of `a` that has the shape of `spare`: in place if possible, or else in `spare`.
  [[nodiscard]] Operand<T> left(const Strided<2>& a, Tile<T> spare) const {
    if (has_rows_of<T>(a)) return {reinterpret_cast<const T*>(a.data), a.stride[0], 1};
    if (group_ == 1) {
      products_.load(spare, a);
    } else if (lies_in_pairs(a, spare.cols)) {
      return {reinterpret_cast<const T*>(a.data), a.stride[0] / 2, 1};
    } else {
      products_.dots.pack_left(spare, a);
    }
    return spare.operand();
  }

  /// Packs `depth` rows of `b` into the top rows of `to`, across its width.
  void right(Tile<T> to, const Strided<2>& b, std::int64_t depth) const {
    (group_ == 1 ? products_.load : products_.dots.pack_right)(to.row_range(0, depth), b);
  }

  /// Products::multiply for what `left` and `right` have prepared.
  void multiply(Tile<T> c, Operand<T> a, Operand<T> b, std::int64_t depth, bool accumulate) const {
    (group_ == 1 ? products_.multiply : products_.dots.multiply)(c, a, b, words(depth), accumulate);
  }

 private:
  static bool lies_in_pairs(const Strided<2>& a, std::int64_t depth) {
    return a.dtype == DType::bf16 && a.stride[1] == 1 && a.stride[0] % 2 == 0 && depth % 2 == 0 &&
           is_aligned(a.data, sizeof(T));
  }

  const Products<T>& products_;
  std::int64_t group_;
};

}  // namespace kops::cpu
