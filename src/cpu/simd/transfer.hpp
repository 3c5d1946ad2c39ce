// Moves tiles between a caller's tensors and scratch memory. Contiguous rows go a vector at a time,
// contiguous columns through a transposition in registers, and the rest element by element.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cpu/matrices.hpp"
#include "cpu/simd/convert.hpp"

HWY_BEFORE_NAMESPACE();
namespace kops::cpu::KOPS_ISA {

/// `count` elements of `Size` bytes that lie `step` bytes apart, then zeros up to `Lanes` elements.
template <int Size, int Lanes>
HWY_INLINE auto gather(const std::byte* from, std::int64_t step, std::int64_t count) {
  std::array<std::byte, Size * Lanes> packed{};
  if (step == Size) {
    const hn::CappedTag<std::uint8_t, Size * Lanes> bytes;
    const auto* first = reinterpret_cast<const std::uint8_t*>(from);
    write_bytes(packed.data(), hn::LoadN(bytes, first, count * Size));
  } else {
    for (std::int64_t lane = 0; lane < count; ++lane) {
      std::memcpy(&packed[lane * Size], from + lane * step, Size);
    }
  }
  return packed;
}

/// The reverse of gather. It touches nothing but the `count` elements.
template <int Size, int Lanes>
HWY_INLINE void scatter(std::byte* to, std::int64_t step, std::int64_t count,
                        const std::byte* packed) {
  if (step == Size) {
    const hn::CappedTag<std::uint8_t, Size * Lanes> bytes;
    hn::StoreN(read_bytes(bytes, packed), bytes, reinterpret_cast<std::uint8_t*>(to), count * Size);
  } else {
    for (std::int64_t lane = 0; lane < count; ++lane) {
      std::memcpy(to + lane * step, packed + lane * Size, Size);
    }
  }
}

/// A vector of elements that lie `step` bytes apart, with zeros after the first `count`.
template <DType Type, class T>
HWY_INLINE Vector<T> decode_some(const std::byte* from, std::int64_t step, std::int64_t count) {
  constexpr std::int64_t kSize = size_of(Type);
  if (step == kSize && count >= kLanes<T>) return decode<Type>(Tag<T>(), from);
  const auto gathered = gather<kSize, kLanes<T>>(from, step, std::min(kLanes<T>, count));
  return decode<Type>(Tag<T>(), gathered.data());
}

template <DType Type, class T>
void load_rows_as(Tile<T> to, const Strided<2>& from) {
  constexpr std::int64_t kSize = size_of(Type);
  const std::int64_t step = from.stride[1] * kSize;
  const std::int64_t whole = step == kSize ? to.cols - to.cols % kLanes<T> : 0;
  for (std::int64_t i = 0; i < to.rows; ++i) {
    const std::byte* source = from.data + i * from.stride[0] * kSize;
    T* row = to.row(i);
    for (std::int64_t j = 0; j < whole; j += kLanes<T>) {
      write(row + j, decode<Type>(Tag<T>(), source + j * kSize));
    }
    for (std::int64_t j = whole; j < to.cols; j += kLanes<T>) {
      write(row + j, decode_some<Type, T>(source + j * step, step, to.cols - j));
    }
  }
}

template <DType Type, class T>
void store_rows_as(const Strided<2>& to, Tile<T> from) {
  constexpr std::int64_t kSize = size_of(Type);
  const std::int64_t step = to.stride[1] * kSize;
  const std::int64_t whole = step == kSize ? from.cols - from.cols % kLanes<T> : 0;
  for (std::int64_t i = 0; i < from.rows; ++i) {
    std::byte* target = to.data + i * to.stride[0] * kSize;
    const T* row = from.row(i);
    for (std::int64_t j = 0; j < whole; j += kLanes<T>) {
      encode<Type>(target + j * kSize, read(row + j));
    }
    for (std::int64_t j = whole; j < from.cols; j += kLanes<T>) {
      std::array<std::byte, kLanes<T> * kSize> encoded;
      encode<Type>(encoded.data(), read(row + j));
      scatter<kSize, kLanes<T>>(target + j * step, step, std::min(kLanes<T>, from.cols - j),
                                encoded.data());
    }
  }
}

template <class T>
void load_rows(Tile<T> to, const Strided<2>& from) {
  if constexpr (std::is_integral_v<T>) {
    load_rows_as<DType::i8>(to, from);
  } else {
    switch (from.dtype) {
      case DType::f16: return load_rows_as<DType::f16>(to, from);
      case DType::bf16: return load_rows_as<DType::bf16>(to, from);
      case DType::f32: return load_rows_as<DType::f32>(to, from);
      case DType::e4m3: return load_rows_as<DType::e4m3>(to, from);
      case DType::e5m2: return load_rows_as<DType::e5m2>(to, from);
      case DType::i32: return load_rows_as<DType::i32>(to, from);
      case DType::u8:
      case DType::boolean: return load_rows_as<DType::u8>(to, from);
      default: return load_rows_as<kDTypeOf<T>>(to, from);
    }
  }
}

template <class T>
void store_rows(const Strided<2>& to, Tile<T> from) {
  if constexpr (std::is_same_v<T, float>) {
    if (to.dtype == DType::f16) return store_rows_as<DType::f16>(to, from);
    if (to.dtype == DType::bf16) return store_rows_as<DType::bf16>(to, from);
  }
  store_rows_as<kDTypeOf<T>>(to, from);
}

/// Transposes at most a vector's worth of rows and columns, and pads the result's rows with zeros.
template <class T>
void transpose_square(Tile<T> to, const T* from, std::int64_t from_stride) {
  constexpr int kSide = kLanes<T>;
  constexpr int kRounds = hwy::FloorLog2(kSide);
  const Tag<T> d;
  Vector<T> rows[kSide];
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) {
    rows[i] = i < to.cols ? read(from + i * from_stride) : hn::Zero(d);
  }
  // Each round rotates the bits of an element's (row, column) index by one place.
  HWY_UNROLL(4)
  for (int round = 0; round < kRounds; ++round) {
    Vector<T> next[kSide];
    HWY_UNROLL(8)
    for (int i = 0; i < kSide / 2; ++i) {
      next[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
      next[i + kSide / 2] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kSide; ++i) {
      rows[i] = next[i];
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) {
    if (i < to.rows) write(to.row(i), rows[i]);
  }
}

template <class T>
void transpose(Tile<T> to, Tile<T> from) {
  for (std::int64_t i = 0; i < to.rows; i += kLanes<T>) {
    for (std::int64_t j = 0; j < to.cols; j += kLanes<T>) {
      const Tile<T> square{to.row(i) + j, to.rows - i, to.cols - j, to.stride};
      transpose_square(square, from.row(j) + i, from.stride);
    }
  }
}

/// Cuts a tile into strips one vector wide, and calls visit(strip, its transpose on the stack, the
/// transpose of the same part of `matrix`).
template <class T, class Visit>
HWY_INLINE void for_each_strip(Tile<T> tile, const Strided<2>& matrix, const Visit& visit) {
  constexpr std::int64_t kStripRows = 128;
  alignas(kLineBytes) std::array<T, kLanes<T> * kStripRows> buffer;
  for (std::int64_t j = 0; j < tile.cols; j += kLanes<T>) {
    const std::int64_t cols = std::min(kLanes<T>, tile.cols - j);
    for (std::int64_t i = 0; i < tile.rows; i += kStripRows) {
      const std::int64_t rows = std::min(kStripRows, tile.rows - i);
      visit(tile.row_range(i, rows).col_range(j, cols),
            Tile<T>{buffer.data(), cols, rows, kStripRows}, transposed(corner(matrix, i, j)));
    }
  }
}

template <class T>
bool is_worth_transposing(Tile<T> tile, const Strided<2>& matrix) {
  return matrix.stride[0] == 1 && matrix.stride[1] != 1 && tile.rows >= 4;
}

template <class T>
void load(Tile<T> to, const Strided<2>& from) {
  if (!is_worth_transposing(to, from)) return load_rows(to, from);
  for_each_strip(to, from, [](Tile<T> strip, Tile<T> flipped, const Strided<2>& part) HWY_ATTR {
    load_rows(flipped, part);
    transpose(strip, flipped);
  });
}

template <class T>
void store(const Strided<2>& to, Tile<T> from) {
  if (!is_worth_transposing(from, to)) return store_rows(to, from);
  for_each_strip(from, to, [](Tile<T> strip, Tile<T> flipped, const Strided<2>& part) HWY_ATTR {
    transpose(flipped, strip);
    store_rows(part, flipped);
  });
}

}  // namespace kops::cpu::KOPS_ISA
HWY_AFTER_NAMESPACE();
