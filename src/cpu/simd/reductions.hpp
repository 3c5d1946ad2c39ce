// The two passes of a softmax, along a tile's rows or down its columns.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

/// Summing this many terms at a time keeps a long run of small terms from being rounded away.
constexpr std::int64_t kSumGroup = 32;

/// Raises `maximum` to the largest of `count` vectors that lie `step` elements apart.
template <class T>
HWY_INLINE Vector<T> maximum_of(Vector<T> maximum, const T* data, std::int64_t count,
                                std::int64_t step) {
  std::int64_t n = 0;
  // Four at a time, so that the loop does not wait on its own result.
  for (; n + 4 <= count; n += 4) {
    const Vector<T> first = hn::Max(read(data + n * step), read(data + (n + 1) * step));
    const Vector<T> second = hn::Max(read(data + (n + 2) * step), read(data + (n + 3) * step));
    maximum = hn::Max(maximum, hn::Max(first, second));
  }
  for (; n < count; ++n) {
    maximum = hn::Max(maximum, read(data + n * step));
  }
  return maximum;
}

/// An exp is a long chain of steps, and a processor overlaps several best if they are interleaved.
constexpr int kExpBatch = 4;

/// Exponentiates `Count` vectors that lie `step` elements apart, and returns their sum.
template <int Count, class T>
HWY_INLINE Vector<T> exponentiate_batch(Vector<T> shift, const T* from, T* to, std::int64_t step) {
  Vector<T> weights[Count];
  HWY_UNROLL(4)
  for (int n = 0; n < Count; ++n) {
    weights[n] = hn::Sub(read(from + n * step), shift);
  }
  quick_exp(weights);
  Vector<T> sum = weights[0];
  HWY_UNROLL(4)
  for (int n = 0; n < Count; ++n) {
    write(to + n * step, weights[n]);
    if (n > 0) sum = hn::Add(sum, weights[n]);
  }
  return sum;
}

/// The same in place, for any count.
template <class T>
HWY_INLINE Vector<T> exponentiate_and_sum(Vector<T> shift, T* data, std::int64_t count,
                                          std::int64_t step) {
  const std::int64_t whole = count - count % kExpBatch;
  Vector<T> total = splat(T{0});
  for (std::int64_t begin = 0; begin < whole; begin += kSumGroup * kExpBatch) {
    const std::int64_t end = std::min(begin + kSumGroup * kExpBatch, whole);
    Vector<T> sum = splat(T{0});
    for (std::int64_t n = begin; n < end; n += kExpBatch) {
      T* first = data + n * step;
      sum = hn::Add(sum, exponentiate_batch<kExpBatch>(shift, first, first, step));
    }
    total = hn::Add(total, sum);
  }
  for (std::int64_t n = whole; n < count; ++n) {
    total = hn::Add(total, exponentiate_batch<1>(shift, data + n * step, data + n * step, step));
  }
  return total;
}

/// Sets a row's padding to -inf, which neither pass notices. Returns the row's count of vectors.
template <class T>
HWY_INLINE std::int64_t pad_row(T* row, std::int64_t length) {
  if (const std::int64_t tail = length % kLanes<T>; tail != 0) {
    T* last = row + length - tail;
    write(last, hn::IfThenElse(hn::FirstN(Tag<T>(), tail), read(last), minus_infinity<T>()));
  }
  return ceil_div(length, kLanes<T>);
}

template <class T>
void raise_maxima(Per per, Tile<T> tile, T* maxima) {
  if (per == Per::column) {
    for (std::int64_t j = 0; j < tile.cols; j += kLanes<T>) {
      write(maxima + j, maximum_of(read(maxima + j), tile.data + j, tile.rows, tile.stride));
    }
    return;
  }
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    const std::int64_t count = pad_row(tile.row(i), tile.cols);
    maxima[i] =
        hn::ReduceMax(Tag<T>(), maximum_of(splat(maxima[i]), tile.row(i), count, kLanes<T>));
  }
}

template <class T>
bool follow_maxima(std::int64_t count, const T* maxima, T* shifts, T* corrections) {
  bool changed = false;
  for (std::int64_t j = 0; j < count; j += kLanes<T>) {
    const Vector<T> maximum = read(maxima + j);
    // Shifting -inf by -inf would give NaN.
    const Vector<T> shift = hn::IfThenZeroElse(hn::Eq(maximum, minus_infinity<T>()), maximum);
    const Vector<T> previous = read(shifts + j);
    // A shift falls only from the zero that stood for -inf, when there is nothing to correct.
    const auto rises = hn::Gt(shift, previous);
    write(corrections + j, exp(hn::IfThenElseZero(rises, hn::Sub(previous, shift))));
    write(shifts + j, shift);
    changed |= !hn::AllFalse(Tag<T>(), rises);
  }
  return changed;
}

template <class T>
void exponentiate(Per per, Tile<T> tile, const T* shifts, T* sums) {
  if (per == Per::column) {
    for (std::int64_t j = 0; j < tile.cols; j += kLanes<T>) {
      write(sums + j,
            exponentiate_and_sum(read(shifts + j), tile.data + j, tile.rows, tile.stride));
    }
    return;
  }
  for (std::int64_t i = 0; i < tile.rows; ++i) {
    const std::int64_t count = pad_row(tile.row(i), tile.cols);
    sums[i] = hn::ReduceSum(Tag<T>(),
                            exponentiate_and_sum(splat(shifts[i]), tile.row(i), count, kLanes<T>));
  }
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
