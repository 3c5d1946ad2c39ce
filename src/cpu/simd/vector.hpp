// The vocabulary of the SIMD layer. Only simd/table.cpp includes this and its siblings.
//
// Code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE may use the instruction set, so it must
// lie in the namespace KOPS_ISA, and no header may be included there. Lambdas need HWY_ATTR.
#pragma once

#include <hwy/highway.h>

#include <cstdint>
#include <limits>

#include "cpu/simd/primitives.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;

template <class T>
using Vector = hn::Vec<Tag<T>>;

template <class T>
constexpr std::int64_t kLanes = hn::MaxLanes(Tag<T>());

template <class T>
HWY_INLINE Vector<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T>
HWY_INLINE Vector<T> read(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class T>
HWY_INLINE void write(T* to, Vector<T> values) {
  hn::StoreU(values, Tag<T>(), to);
}

template <class T>
HWY_INLINE Vector<T> minus_infinity() {
  return splat(-std::numeric_limits<T>::infinity());
}

/// Replaces the vector x at row i and column j with function(x, i, j), all over the tile.
template <class T, class Function>
HWY_INLINE void transform(Tile<T> tile, const Function& function) {
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    T* row = tile.row(i);
    for (std::int64_t j = 0; j < tile.cols; j += kLanes<T>) {
      write(row + j, function(read(row + j), i, j));
    }
  }
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
